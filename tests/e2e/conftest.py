"""Fixtures for the namespace tests: `lab`, and in it either the linked hosts `server` and `client`, or a `world`."""

import signal

import pytest

from harness import Lab
from harness.world import World

LAB = pytest.StashKey[Lab]()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the long measurements")


def pytest_configure():
    # A run started with `nohup` or `&` ignores these, and so would every program that the tests send them to.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and LAB in item.stash:
        report.sections += [(process.title, process.log_tail()) for process in item.stash[LAB].processes]


@pytest.fixture
def lab(request):
    with Lab() as lab:
        request.node.stash[LAB] = lab
        yield lab


@pytest.fixture
def pair(lab):
    return lab.pair()


@pytest.fixture
def server(pair):
    """A host at SERVER_IP and SERVER_IP6, whose eth0 leads to `client`."""
    return pair[0]


@pytest.fixture
def client(pair):
    """A host at CLIENT_IP and CLIENT_IP6, whose eth0 leads to `server`."""
    return pair[1]


@pytest.fixture
def world(lab):
    return World(lab)

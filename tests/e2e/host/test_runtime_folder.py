"""Where a tunnel keeps its control socket and undo records when /run cannot be written."""

import pytest

ONLY_NET_ADMIN = "setpriv --bounding-set -all,+net_admin --inh-caps -all"
PLACES = ("/run", "/mnt", "/tmp", "/dev/shm")
SERVER = "/srv/vpn --secret /srv/key"
ENVIRONMENT = {"VPN_RUNTIME_DIR": "", "XDG_RUNTIME_DIR": "/mnt"}


@pytest.fixture
def box(lab):
    """A host whose places are empty and its own. That covers the lab's folder, so the program is put in /srv."""
    host = lab.host("box")
    host.run(f"mount -t tmpfs none /srv && install $VPN /srv/vpn && cp -p key /srv && for place in {' '.join(PLACES)}; "
             f"do mount -t tmpfs none $place; done && mkdir -p {lab.dir}")
    return host


def read_only(*places):
    return " && ".join(f"mount -o remount,bind,ro {place}" for place in places)


@pytest.mark.parametrize("skipped, folder", [(1, "/mnt/vpn"), (2, "/tmp/vpn-0"), (3, "/dev/shm/vpn-0")])
def test_a_container_with_only_net_admin_takes_the_first_place_that_it_can_write(box, skipped, folder):
    box.run(read_only(*PLACES[:skipped]))
    tunnel = box.start(f"{ONLY_NET_ADMIN} {SERVER}", env=ENVIRONMENT).wait_ready()
    assert list(box.path(folder).glob("net*/*.undo"))
    assert "10.8.0.1" in box.run(f"{ONLY_NET_ADMIN} /srv/vpn status", env=ENVIRONMENT).stdout
    box.run(f"{ONLY_NET_ADMIN} /srv/vpn down", env=ENVIRONMENT)
    assert tunnel.wait() == 0


def test_commands_find_a_tunnel_whose_view_of_run_is_not_theirs(box):
    confined = f"unshare --mount sh -c '{read_only('/run')} && exec \"$@\"' -"
    for tunnel_prefix, command_prefix in ((confined, ""), ("", confined)):
        tunnel = box.start(f"{tunnel_prefix} {SERVER}", env=ENVIRONMENT).wait_ready()
        box.run(f"{command_prefix} /srv/vpn down", env=ENVIRONMENT)
        assert tunnel.wait() == 0


def test_a_folder_of_another_user_is_never_used_and_matters_only_if_it_is_next(box):
    box.run("install -d -o nobody /tmp/vpn-0 && chown nobody /mnt")
    tunnel = box.start(SERVER, env=ENVIRONMENT).wait_ready()
    box.run("/srv/vpn down", env=ENVIRONMENT)
    assert tunnel.wait() == 0
    box.run(read_only("/run"))
    for command in (SERVER, "/srv/vpn status"):
        refused = box.run(command, check=False, env=ENVIRONMENT)
        assert refused.status == 1 and "/tmp/vpn-0: it is not a folder that only this user controls" in refused.stderr

"""`vpn init`, `vpn client` and `vpn server` as file operations: what they write, refuse and survive."""

import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
from cryptography import x509

INIT = "vpn init site --host vpn.example.com"
FORMAT_1 = Path(__file__).parents[2] / "data/site-format-1"


@pytest.fixture
def admin(lab):
    return lab.host("admin")


@pytest.fixture
def site(lab, admin):
    admin.run(f"{INIT} && vpn client add alice --dir site >alice.ovpn")
    return lab.dir / "site"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def statuses(admin, folder="site"):
    clients = json.loads(admin.run(f"vpn client list --dir {folder} --json").stdout)["clients"]
    return {client["name"]: client["status"] for client in clients}


def is_accepted(admin, profile, folder="site"):
    """OpenSSL's own verdict on the certificate in a profile."""
    verify = f"openssl verify -purpose sslclient -crl_check -CAfile {folder}/ca.crt -CRLfile {folder}/crl.pem"
    return admin.run(f"sed -n '/<cert>/,$p' {profile} | {verify}", check=False).status == 0


def test_a_new_site_is_sound_and_its_secrets_are_private(lab, admin, site):
    modes = {name: (site / name).stat().st_mode & 0o777 for name in contents(site)}
    assert modes == {"ca.key": 0o600, "server.key": 0o600, "tls-crypt-v2.key": 0o600, "clients/alice.pem": 0o600,
                     "ca.crt": 0o644, "server.crt": 0o644, "crl.pem": 0o644, "format": 0o644, "server.conf": 0o644,
                     "client.conf": 0o644, "branches.conf": 0o644, "addresses.txt": 0o644}
    assert {(site / name).stat().st_mode & 0o777 for name in ("clients", "ccd", "groups")} == {0o700}
    assert (lab.dir / "alice.ovpn").stat().st_mode & 0o777 == 0o600
    assert x509.load_pem_x509_crl((site / "crl.pem").read_bytes()).next_update.year == 9999
    admin.run("openssl verify -x509_strict -purpose sslserver -CAfile site/ca.crt site/server.crt")
    assert is_accepted(admin, "alice.ovpn")
    checks = admin.run(f"cd / && vpn --check {site}/server.conf && vpn --check {lab.dir}/alice.ovpn")
    assert "warning" not in checks.output.lower()


def test_flags_reach_the_configurations_in_a_folder_with_an_awkward_name(lab, admin):
    admin.run("""vpn init 'é "a" #b' --host 2001:db8::1 --port 443 --proto tcp --network 10.9.0.0/22 --full-tunnel \
                 --network fd00:9::/64 --route 172.16.0.0/12 --route fd00:16::/32 --dns 10.9.0.1 --dns fd00:9::1
                 cd é* && vpn --check server.conf && vpn client add a@b.c >a.ovpn && vpn --check a.ovpn""")
    folder = lab.dir / 'é "a" #b'
    assert set((folder / "server.conf").read_text().splitlines()) >= {
        "port 443", "proto tcp6", "server 10.9.0.0 255.255.252.0", "server-ipv6 fd00:9::/64", "nat",
        'push "redirect-gateway def1 ipv6"', 'push "route 172.16.0.0 255.240.0.0"', 'push "route-ipv6 fd00:16::/32"',
        'push "dhcp-option DNS 10.9.0.1"', 'push "dhcp-option DNS fd00:9::1"'}
    assert "\nremote 2001:db8::1 443 tcp\n" in (folder / "a.ovpn").read_text()


def test_bad_flags_are_refused_before_anything_is_made(lab, admin):
    for flags, advice in {
        "": "--host", "--host ''": "--host", "--host a:1194": "no port", "--host $'a\\nup x'": "--host",
        "--host 10.0.0.256": "--host", "--host a --port 0": "1 to 65535", "--host a --port 70000": "--port",
        "--host a --proto sctp": "udp or tcp", "--host a --network 10.8.0.1/24": "use 10.8.0.0/24",
        "--host a --network 10.0.0.0/8": "/16 to /29", "--host a --network 10.1.0.0/24 --network 10.2.0.0/24": "second",
        "--host a --route lan": "not a network", "--host a --route 0.0.0.0/0": "--full-tunnel",
        "--host a --route fd00::/8": "--network fd00", "--host a --dns dns.example": "not an IP address",
        "--host a --network 127.0.0.0/24": "reserved", "--host a --network ff02::/64": "reserved",
        "--host 10.8.0.5": "own network", "--host a --tcp-port 0": "1 to 65535",
        "--host a --tcp-port 443 --proto tcp": "adds TCP to a UDP server",
    }.items():
        result = admin.run(f"vpn init site {flags}", check=False)
        assert result.status == 2 and advice in result.stderr, flags
    assert "control characters" in admin.run("vpn init $'site\\nup x' --host a", check=False).stderr
    assert not list(lab.dir.glob("site*"))


@pytest.mark.parametrize("planted", ["mkdir site/ccd && echo disable >site/ccd/DEFAULT", "ln -s ../other site/groups"])
def test_a_new_site_adopts_no_folder_that_was_there_before(lab, admin, planted):
    admin.run(f"mkdir -m 777 site other && touch site/unfinished && {planted}")
    refused = admin.run(INIT, check=False)
    assert refused.status == 1 and "is not empty" in refused.stderr
    assert not (lab.dir / "site/ca.key").exists()


def test_refusals_change_nothing(lab, admin, site):
    before = contents(site)
    refusals = {
        INIT: "a site already", "vpn init site/clients --host a": "not empty",
        "vpn client add alice --dir site": "vpn client show alice", "vpn client add bob": "not a site folder",
        "vpn client add bob --dir site --days 0": "--days", "vpn server renew --dir site --days 99999": "--days",
    }
    refusals |= {f"vpn client {verb} bob --dir site": "no client bob" for verb in ("renew", "revoke", "show")}
    refusals |= {f"vpn client add --dir site -- {name}": "cannot be a name"
                 for name in ("../ca", "a/b", ".a", "-a", "'a b'", "$'a\\nb'", "a,b", "é", "''", "DEFAULT", "a" * 65)}
    for command, reason in refusals.items():
        result = admin.run(command, check=False)
        assert result.status != 0 and reason in result.stderr and not result.stdout, command
    assert contents(site) == before


def test_a_damaged_or_newer_site_is_refused_by_name(lab, admin, site):
    for name, content, reason in (("format", b"vpn site 3\n", "newer vpn"), ("crl.pem", b"", "holds no CRL"),
                                  ("crl.pem", (lab.dir / "crl.pem").read_bytes(), "is not signed by"),
                                  ("ca.key", (site / "server.key").read_bytes(), "does not match")):
        sound = contents(site)
        (site / name).write_bytes(content)
        result = admin.run("vpn client revoke alice --dir site", check=False)
        assert result.status == 2 and name in result.stderr and reason in result.stderr
        assert contents(site) == sound | {name: content}
        (site / name).write_bytes(sound[name])


def test_damaged_clients_are_named_and_hide_no_other(admin, site):
    for name in ("aaron", "zoe"):
        (site / f"clients/{name}.pem").write_text("junk")
    result = admin.run("vpn client list --dir site --json", check=False)
    assert result.status == 2 and "aaron.pem" in result.stderr and "zoe.pem" in result.stderr
    assert [client["name"] for client in json.loads(result.stdout)["clients"]] == ["alice"]


def test_root_keeps_a_sites_links_and_owner(lab, admin, site):
    admin.run("mv site/crl.pem published.pem && ln -s ../published.pem site/crl.pem && chown -R 4242:4242 site")
    before = (lab.dir / "published.pem").read_bytes()
    assert "link of another user" in admin.run("vpn client revoke alice --dir site", check=False).stderr
    assert (lab.dir / "published.pem").read_bytes() == before

    admin.run("chown 4242 published.pem")
    admin.run("vpn client revoke alice --dir site && vpn client add bob --dir site && vpn server renew --dir site")
    assert (site / "crl.pem").is_symlink() and not is_accepted(admin, "alice.ovpn")
    assert {path.lstat().st_uid for path in site.rglob("*")} == {4242}

    stranger = "setpriv --reuid 4243 --regid 4243 --clear-groups"
    assert "CRL" in admin.run(f"{stranger} cat site/crl.pem").stdout
    for attempt in ("cat site/ca.key", "cat site/clients/bob.pem", "flock site true"):
        assert admin.run(f"{stranger} {attempt}", check=False).status != 0


def test_stdin_is_no_file_of_the_site(admin, site):
    assert "is valid" in admin.run("echo askpass stdin >>site/server.conf && vpn --check site/server.conf").stdout


def test_a_client_is_renewed_revoked_and_let_in_again(lab, admin, site):
    admin.run("cd site && vpn client add bob --days 7 >../bob.ovpn && vpn client renew alice >../alice2.ovpn")
    assert admin.run("vpn client show alice --dir site").stdout == (lab.dir / "alice2.ovpn").read_text()
    assert re.fullmatch(r"NAME +STATUS +EXPIRES\nalice +valid +\d{4}-.*\nbob +expiring +\d{4}-.*\n",
                        admin.run("vpn client list --dir site").stdout)
    assert "expires on" in admin.run("vpn --check bob.ovpn").output
    assert is_accepted(admin, "alice.ovpn") and is_accepted(admin, "alice2.ovpn")

    assert not admin.run("vpn client revoke alice --dir site").stderr
    assert "already" in admin.run("vpn client revoke alice --dir site").stdout
    assert statuses(admin) == {"alice": "revoked", "bob": "expiring"}
    for verb in ("renew", "show"):
        assert "is revoked" in admin.run(f"vpn client {verb} alice --dir site", check=False).stderr

    admin.run("vpn client add alice --dir site >alice3.ovpn")
    assert [is_accepted(admin, f"{name}.ovpn") for name in ("alice", "alice2", "alice3", "bob")] == [0, 0, 1, 1]


def test_earlier_certificates_are_revoked_alone(admin, site):
    assert "no earlier" in admin.run("vpn client revoke alice --earlier --dir site").stdout
    admin.run("cd site && vpn client renew alice >../alice2.ovpn && vpn client renew alice >../alice3.ovpn")
    assert "Revoked the earlier" in admin.run("vpn client revoke alice --earlier --dir site").stdout
    assert [is_accepted(admin, f"{name}.ovpn") for name in ("alice", "alice2", "alice3")] == [0, 0, 1]
    assert statuses(admin) == {"alice": "valid"}


def test_revoking_warns_if_the_server_reads_another_crl(admin, site):
    assert not admin.run("cp -r site copy && vpn client revoke alice --dir copy").stderr
    admin.run(f"echo crl-verify {site}/crl.pem >>copy/server.conf")
    assert "does not name this folder's crl.pem" in admin.run("vpn client revoke alice --dir copy").stderr


def settings(admin):
    clients = json.loads(admin.run("vpn client list --dir site --json").stdout)["clients"]
    return {client["name"]: (client["group"], client["subnets"]) for client in clients}


def test_a_group_is_set_changed_and_removed_around_the_administrators_lines(admin, site):
    admin.run("cd site && touch groups/staff groups/guests && vpn client add bob --group guests")
    assert settings(admin) == {"alice": (None, []), "bob": ("guests", [])}
    table = admin.run("vpn client list --dir site").stdout
    assert re.search(r"EXPIRES +GROUP.*\nalice .*UTC\nbob .*UTC  guests\n", table)
    file = site / "ccd/bob"
    typed = "# his printer\niroute 10.7.0.0 255.255.255.0\nconfig groups/guests"
    file.write_bytes(("\ufeff" + file.read_text() + typed).replace("\n", "\r\n").encode())
    assert "vpn reload" in admin.run("vpn client set bob --group staff --dir site").stdout
    assert file.read_text() == f"config groups/staff  # set by 'vpn client'\n{typed}\n"
    assert file.stat().st_mode & 0o777 == 0o600

    admin.run("cd site && vpn client renew bob && vpn client revoke bob")
    assert "in the group staff" in admin.run("vpn client add bob --dir site").stderr
    assert settings(admin)["bob"] == ("staff", [])
    admin.run("vpn client set bob --no-group --dir site")
    assert file.read_text() == typed + "\n" and settings(admin)["bob"] == (None, [])

    (site / "ccd/DEFAULT").touch()
    assert "DEFAULT does not apply" in admin.run("vpn client set alice --group staff --dir site").stderr
    admin.run("vpn client set alice --no-group --dir site && test ! -e site/ccd/alice")


def test_no_client_loses_its_rules_as_a_side_effect(admin, site):
    admin.run("""cd site && touch groups/staff groups/guests && vpn client set alice --group guests &&
                 ln -s alice ccd/bob && vpn client add bob && echo allow 10.1.0.1 >ccd/DEFAULT""")
    before = contents(site)
    for command, reason in {"set bob --group staff": "is a link",
                            "add paris --subnet 10.2.0.0/16": "DEFAULT: this would no longer apply"}.items():
        result = admin.run(f"vpn client {command} --dir site", check=False)
        assert result.status == 2 and reason in result.stderr and contents(site) == before
    admin.run("cd site && cp ccd/DEFAULT ccd/paris && vpn client add paris --subnet 10.2.0.0/16")
    assert "allow 10.1.0.1" in (site / "ccd/paris").read_text()

    admin.run("echo username-as-common-name >>site/server.conf")
    assert "only for a login as 'carol'" in admin.run("vpn client add carol --group guests --dir site").stderr


def test_no_new_secret_is_promised_while_the_administrators_own_would_win(admin, site):
    for spelling in ("--totp", '"totp"', "setenv opt totp"):
        (site / "ccd/alice").write_text(f'push "unclosed\n{spelling} JBSWY3DPEHPK3PXP\n')
        refused = admin.run("vpn client set alice --totp --dir site", check=False)
        assert refused.status == 2 and "line of your own" in refused.stderr, spelling


def test_bad_groups_and_subnets_are_refused_and_change_nothing(admin, site):
    admin.run("""cd site && touch groups/staff && vpn client add paris --subnet 172.16.2.0/24 &&
                 echo 'push "route 172.16.1.0 255.255.255.0"' >>server.conf && echo route 10.7.0.0/16 >>server.conf""")
    before = contents(site)
    for flags, reason in {
        "--group stuff": "did you mean staff?", "--group contractors": "groups/contractors",
        "--group ''": "cannot be a name", "--group ../ca.key": "cannot be a name",
        "--group staff --no-group": "excludes", "--subnet 0.0.0.0/0": "reserved",
        "--subnet lan": "not a network", "--subnet 172.16.3.1/24": "use 172.16.3.0/24",
        "--subnet 10.8.0.128/25": "tunnel's network", "--subnet 10.0.0.0/8": "tunnel's network",
        "--subnet 172.16.2.128/25": "of paris", "--subnet 172.16.2.0/23": "of paris",
        "--subnet 172.16.1.0/24": "server.conf routes", "--subnet 10.7.1.0/24": "server.conf routes",
        "--subnet 10.1.0.0/16 --subnet 10.1.1.0/24": "overlaps 10.1.0.0/16", "--subnet fd00:3::/64": "server-ipv6",
    }.items():
        for command in ("add bob", "set alice"):
            result = admin.run(f"vpn client {command} --dir site {flags}", check=False)
            assert result.status == 2 and reason in result.stderr and not result.stdout, (command, flags)
    assert "nothing is to change" in admin.run("vpn client set alice --dir site", check=False).stderr
    assert "no client bob" in admin.run("vpn client set bob --group staff --dir site", check=False).stderr
    assert contents(site) == before

    for line, flags in (("config branches.conf", "--subnet 10.1.0.0/16"), ("client-config-dir ccd", "--group staff")):
        result = admin.run(f"cd site && sed -i '/^{line}/d' server.conf && vpn client add bob {flags}", check=False)
        assert result.status == 2 and line in result.stderr and "bob" not in statuses(admin)


def test_the_routes_follow_a_branch_as_it_is_changed_revoked_and_let_in_again(admin, site):
    def routes_after(command):
        admin.run(f"vpn client {command} --dir site")
        return re.findall(r"(?m)^route (\S+) .*# (.*)", (site / "branches.conf").read_text())

    assert routes_after("add paris --subnet 10.1.0.0/16") == [("10.1.0.0", "paris")]
    assert routes_after("set paris --subnet 10.1.0.0/24") == [("10.1.0.0", "paris")]
    assert settings(admin)["paris"] == (None, ["10.1.0.0/24"])
    assert routes_after("revoke paris") == []
    assert routes_after("set alice --subnet 10.1.0.0/16") == [("10.1.0.0", "alice")]
    assert "of alice" in admin.run("vpn client add paris --dir site", check=False).stderr
    assert routes_after("set alice --no-subnets") == []
    assert routes_after("add paris") == [("10.1.0.0", "paris")]


def test_a_site_of_format_1_still_works(lab, admin):
    shutil.copytree(FORMAT_1, lab.dir / "site")
    assert statuses(admin) == {"alice": "valid", "lapsed": "expired", "mallory": "revoked"}
    admin.run("""vpn client show alice --dir site >old.ovpn && vpn client add bob --dir site --days 10950 >bob.ovpn &&
                 vpn --check old.ovpn && vpn client revoke alice --dir site && vpn server renew --dir site""")
    assert statuses(admin) == {"alice": "revoked", "bob": "valid", "lapsed": "expired", "mallory": "revoked"}
    assert is_accepted(admin, "bob.ovpn") and not is_accepted(admin, "old.ovpn")
    ends = [x509.load_pem_x509_certificate((lab.dir / "site" / name).read_bytes()).not_valid_after
            for name in ("ca.crt", "clients/bob.pem")]
    assert ends[0] == ends[1], "no certificate outlasts the CA"


@pytest.fixture
def old_site(lab):
    """One that has been moved: its server.conf names /etc/vpn/site."""
    site = shutil.copytree(FORMAT_1, lab.dir / "site")
    for key in site.glob("*.key"):
        key.chmod(0o600)
    return site


def test_a_site_of_format_1_gains_groups_only_by_the_upgrade(admin, old_site):
    before, profile = contents(old_site), admin.run("vpn client show alice --dir site").stdout
    for command in ("add bob --group staff", "add bob --subnet 10.1.0.0/16", "set alice --group staff"):
        result = admin.run(f"vpn client {command} --dir site", check=False)
        assert result.status == 2 and "vpn server upgrade --dir site" in result.stderr
    assert "moved or copied" in admin.run("vpn client revoke mallory --dir site").stderr
    assert contents(old_site) == before

    assert not admin.run("vpn server upgrade --dir site").stderr
    after = contents(old_site)
    assert {name for name, _ in after.items() ^ before.items()} == {"format", "server.conf", "branches.conf",
                                                                    "addresses.txt"}
    assert "already" in admin.run("vpn server upgrade --dir site").stdout and contents(old_site) == after
    assert admin.run("vpn client show alice --dir site").stdout == profile
    admin.run("touch site/groups/staff && vpn client set alice --group staff --subnet 10.1.0.0/16 --dir site")
    assert "warning" not in admin.run(f"cd / && vpn --check {old_site}/server.conf").output


def test_the_upgrade_keeps_the_administrators_lines_and_their_meaning(lab, admin, old_site):
    config = old_site / "server.conf"
    lab.script("hook", "true")
    lab.write("extra.conf", "verb 3\n")
    lab.write("site/ccd/alice", "disable\n")
    admin.run("cp -a site copied && mkdir elsewhere && cp site/server.key elsewhere")
    own = ["# ours", "script-security 2", "client-connect hook", "config extra.conf", "ifconfig-pool-persist pool 60",
           f"key {lab.dir}/elsewhere/server.key", f"status {lab.dir}/copied/status", f"cd {lab.dir}"]
    text = (config.read_text() + "client-config-dir /etc/vpn/site/ccd\n").replace("/etc/vpn/site", f"{lab.dir}/copied")
    config.write_bytes(("\ufeff" + text + "\n".join(own)).replace("\n", "\r\n").encode())
    config.chmod(0o600)
    assert "`status` still leads into the site's old folder" in admin.run("vpn server upgrade --dir site").stderr
    kept, added = (part.splitlines() for part in config.read_text().split("\nsite\n"))
    assert "\n".join(own) in "\n".join(kept) and "keepalive 10 60" in kept
    assert added[:6] == ["ca ca.crt", "cert server.crt", "crl-verify crl.pem", "tls-crypt-v2 tls-crypt-v2.key",
                         "client-config-dir ccd", "config branches.conf"]
    assert config.stat().st_mode & 0o777 == 0o600 and (old_site / "ccd/alice").read_text() == "disable\n"
    admin.run("rm -r copied && vpn --check site/server.conf")


def test_names_are_on_unless_port_53_is_spoken_for(lab, admin, old_site):
    def has_names(folder):
        return "name-server" in (lab.dir / folder / "server.conf").read_text().splitlines()

    admin.run("vpn init other --host a --dns 172.16.1.53 && vpn init own --host a --dns 10.8.0.1")
    assert has_names("other") and not has_names("own")
    for line in ("", "push 'dhcp-option DNS 10.8.0.1'", "dns-updown disable", "name-server corp.internal", "dev null"):
        admin.run(f'rm -rf copy && cp -a site copy && echo "{line}" >>copy/server.conf')
        admin.run("vpn server upgrade --dir copy")
        assert has_names("copy") == (not line), line


def test_the_upgrade_refuses_by_name_what_it_would_override(lab, admin, old_site):
    lab.write("extra.conf", "client-config-dir /srv/ccd\n")
    lab.write("ccd/alice", "disable\n")
    original = (old_site / "server.conf").read_text()
    for line, reason in {f"client-config-dir {lab.dir}/ccd": "server.conf:24: client-config-dir",
                         "config extra.conf": "extra.conf:1: client-config-dir",
                         "config lost": "server.conf:24: config", 'push "route': "server.conf:24"}.items():
        (old_site / "server.conf").write_text(f"{original}{line}\n")
        before = contents(old_site)
        result = admin.run("vpn server upgrade --dir site", check=False)
        assert result.status == 2 and reason in result.stderr and contents(old_site) == before, line


@pytest.mark.parametrize("name", ["branches.conf", "addresses.txt"])
def test_the_upgrade_overwrites_no_file_of_the_administrators(admin, old_site, name):
    (old_site / name).write_text("# mine\n")
    before = contents(old_site)
    result = admin.run("vpn server upgrade --dir site", check=False)
    assert result.status == 2 and name in result.stderr and contents(old_site) == before


@pytest.mark.parametrize("directive", ["cd", "chroot"])
def test_the_upgrade_finds_files_where_the_server_does(lab, admin, old_site, directive):
    lab.write("jail/ccd/alice", "disable\n")
    admin.run(f"""mkdir site/ccd && sed -i 's|^crl-verify.*|crl-verify crl.pem|' site/server.conf &&
                  printf '{directive} {lab.dir}/jail\\nclient-config-dir ccd\\n' >>site/server.conf""")
    assert "client-config-dir: a site keeps" in admin.run("vpn server upgrade --dir site", check=False).stderr
    assert not admin.run("sed -i s,/jail,/site, site/server.conf && vpn server upgrade --dir site").stderr
    assert "crl-verify" not in (old_site / "server.conf").read_text().split("\nsite\n")[0]
    admin.run("vpn --check site/server.conf")


def test_concurrent_commands_lose_nothing(lab, admin):
    def successes(*commands):
        script = "".join(f"({command} >/dev/null && echo ok) & " for command in commands)
        return admin.run(script + "wait").stdout.count("ok")

    assert successes(*[INIT] * 4) == 1
    assert successes(*["vpn client add alice --dir site"] * 4) == 1
    names = [f"c{number}" for number in range(8)]
    assert successes(*(f"vpn client add {name} --dir site" for name in names)) == len(names)
    assert successes(*(f"vpn client revoke {name} --dir site" for name in names)) == len(names)
    assert statuses(admin) == {"alice": "valid"} | dict.fromkeys(names, "revoked")


def test_a_full_disk_loses_nothing(lab, admin):
    admin.run("mkdir disk && mount -t tmpfs -o size=16k tmpfs disk")
    disk = admin.path(f"{lab.dir}/disk")
    result = admin.run("vpn init disk --host a", check=False)
    assert result.status == 1 and "free some disk space" in result.stderr
    assert contents(disk) == {}

    admin.run("mount -o remount,size=1m disk && vpn init disk --host a && vpn client add alice --dir disk")
    admin.run("! cat /dev/zero >disk/filler")
    before = contents(disk)
    for command in ("client add bob", "client renew alice", "client revoke alice", "server renew"):
        result = admin.run(f"vpn {command} --dir disk", check=False)
        assert result.status == 1 and "free some disk space" in result.stderr and not result.stdout
        assert contents(disk) == before

    result = admin.run("rm disk/filler && vpn client add bob --dir disk >/dev/full", check=False)
    assert result.status == 1 and "vpn client show bob" in result.stderr
    admin.run("vpn client show bob --dir disk >bob.ovpn && vpn --check bob.ovpn")


def kills(admin, command):
    """Runs the command again and again, killed as it enters each of its writes and renames in turn."""
    for call in ("write", "/^rename"):
        for count in itertools.count(1):
            inject = f"strace -o /dev/null -e trace={call} -e inject={call}:signal=KILL:when={count}"
            # The leak checker does not work under strace.
            status = admin.run(f"{inject} {command} >/dev/null; echo $?", env={"ASAN_OPTIONS": "detect_leaks=0"}).stdout
            assert status == "137\n" or (status == "0\n" and count > 1)
            yield
            if status == "0\n":
                break


def test_a_kill_during_init_leaves_a_whole_site_or_room_for_another_try(lab, admin):
    for _ in kills(admin, INIT):
        if not (lab.dir / "site/format").exists():
            admin.run(f"! vpn client add alice --dir site && {INIT}")
        assert len(contents(lab.dir / "site")) == 11
        admin.run("vpn --check site/server.conf && rm -r site")


@pytest.mark.parametrize("command, changed", [
    ("client add bob", "clients/bob.pem"), ("client renew alice", "clients/alice.pem"),
    ("client revoke alice", "crl.pem"), ("server renew", "server.crt")])
def test_a_kill_during_a_change_leaves_the_old_state_or_the_new(admin, site, command, changed):
    admin.run("cp -a site original")
    before = contents(site)
    outcomes = set()
    for _ in kills(admin, f"vpn {command} --dir site"):
        after = {name: content for name, content in contents(site).items() if ".vpn-" not in name}
        outcomes.add(frozenset(name for name, _ in after.items() ^ before.items()))
        admin.run("""vpn --check site/server.conf && vpn client list --dir site && vpn client add carol --dir site &&
                     ! ls site/clients/.vpn-* && rm -r site && cp -a original site""")
    assert outcomes == {frozenset(), frozenset({changed})}


def test_a_kill_never_leaves_a_client_without_its_group(admin, site):
    admin.run("touch site/groups/guests && cp -a site original")
    outcomes = set()
    add = "vpn client add bob --group guests --subnet 10.1.0.0/16 --dir site"
    for _ in kills(admin, add):
        outcomes.add(is_added := "bob" in statuses(admin))
        if not is_added:
            admin.run(add)
        assert settings(admin)["bob"] == ("guests", ["10.1.0.0/16"]) and "bob" in (site / "branches.conf").read_text()
        admin.run("rm -r site && cp -a original site")
    assert outcomes == {False, True}


def test_an_upgrade_that_was_killed_can_be_run_again(lab, admin, old_site):
    admin.run(f"sed -i 's|/etc/vpn|{lab.dir}|' site/server.conf && cp -a site original && cp -a site whole && "
              "vpn server upgrade --dir whole")
    for _ in kills(admin, "vpn server upgrade --dir site"):
        admin.run("vpn --check site/server.conf && vpn client list --dir site && vpn server upgrade --dir site")
        assert contents(old_site) == contents(lab.dir / "whole")
        admin.run("rm -r site && cp -a original site")

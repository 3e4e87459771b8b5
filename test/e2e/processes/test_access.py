"""Who may see and profile what, with real users and namespaces. These tests need root.

The users are bare numbers with no account. Whatever could use the default paths runs in a mount
namespace with an empty /dev/shm and /run, so it never meets a daemon of this machine.
"""

import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest

import pprof
from daemon import Puppet, process_status, read_line, read_until, socket_path
from fleet import preloading
from harness import BUILD, TIME_LIMIT_S, Profile, compile_program, run, start, tool, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")

ALICE_ID, BOB_ID, TEAM_ID = 61001, 61002, 61003


class User:
    """Runs commands as a user, in a folder of their own. `inside` enters a namespace first."""

    def __init__(self, number, inside=(), groups=()):
        self.tools = socket_path().parent / "daemon"
        self.home = socket_path().parent / f"home-{number}"
        self.home.mkdir(mode=0o700, exist_ok=True)
        os.chown(self.home, number, number)
        self.prefix = [
            *inside, tool("setpriv"), f"--reuid={number}", f"--regid={number}",
            f"--groups={','.join(map(str, [number, *groups]))}", "env", f"--chdir={self.home}",
        ]

    def heaptap(self, *arguments, status=0):
        return run(*self.prefix, self.tools / "heaptap", *arguments, status=status)

    def daemon(self, *launcher, options=()):
        daemon = start(*self.prefix, *launcher, self.tools / "heaptapd", *options)
        read_until(daemon.stderr, "listening on")
        return daemon

    def puppet(self, *launcher, name="puppet"):
        return Puppet(*self.prefix, *launcher, name=name)

    def start(self, *options):
        return self.heaptap("start", "-i", 1, *options).stdout.strip()

    def stop(self, session, status=0):
        result = self.heaptap("stop", session, "-o", "stop.pb.gz", status=status)
        return Profile(result.stdout, result.stderr, pprof.read(self.home / "stop.pb.gz"))

    def profile(self, puppet, *options):
        """A session in which the puppet allocates 300 bytes in site_a."""
        session = self.start("-p", puppet.pid, *options)
        puppet.allocate("site_a", count=3, size=100)
        return self.stop(session)

    def pids(self):
        return {process["pid"] for process in json.loads(self.heaptap("ps", "--json").stdout)}

    def sessions(self):
        return {session["id"] for session in json.loads(self.heaptap("sessions", "--json").stdout)}


def users(inside=()):
    return User(0, inside), User(ALICE_ID, inside), User(BOB_ID, inside)


def build_puppet(name, *flags):
    return compile_program(
        "puppet.c", f"-Wl,-rpath,{Path.cwd()}/client", *flags, libheaptap=True, output=name
    )


def build_puppet_library():
    """Makes `loader`, a program that has all of its code in the library returned."""
    library = build_puppet("libpuppet.so", "-shared", "-fPIC")
    run(tool("cc"), library, "-o", "loader")
    return library


@pytest.fixture(autouse=True)
def public_folder(isolation, monkeypatch):
    """Works in a folder that everyone can read, which the build tree may not be."""
    folder = socket_path().parent
    folder.chmod(0o755)
    monkeypatch.chdir(folder)
    old_umask = os.umask(0o022)
    for pattern in ("daemon/heaptap", "daemon/heaptapd", "client/libheaptap.so*"):
        for path in filter(Path.is_file, BUILD.glob(pattern)):
            Path(path.parent.name).mkdir(exist_ok=True)
            Path(shutil.copy(path, path.parent.name)).chmod(0o755)
    build_puppet("puppet")
    yield
    os.umask(old_umask)


def require(what, *command):
    if run(*command, status=None).returncode != 0:
        pytest.skip(f"{what} is not allowed here")


def after(script):
    """A launcher that runs a shell script, and then becomes the command if the script worked."""
    return ["sh", "-c", f'{script} && exec "$@"', "sh"]


def with_mounts(script):
    return [tool("unshare"), "--mount", "--propagation=private", *after(script)]


def pid_namespace():
    launcher = [tool("unshare"), "--pid", "--fork", "--mount-proc"]
    require("a pid namespace", *launcher, "true")
    return launcher


@pytest.fixture
def machine():
    """A launcher into a machine with no daemon and no HEAPTAP_SOCKET."""
    fresh = with_mounts("mount -t tmpfs tmpfs /dev/shm && mount -t tmpfs -o mode=755 tmpfs /run")
    require("a mount namespace", *fresh, "true")
    holder = start(*fresh, *after("echo ready"), "cat")
    assert read_line(holder.stdout) == "ready"
    return [tool("nsenter"), f"--target={holder.pid}", "--mount", "env", "-u", "HEAPTAP_SOCKET"]


def live(profile, site="site_a"):
    return profile.total(site, "inuse_space")


# ---- Processes and sessions ----


def test_a_user_lists_their_own_processes_and_root_lists_all():
    root, alice, bob = users()
    root.daemon()
    roots, alices, bobs = (user.puppet().pid for user in (root, alice, bob))

    assert alice.pids() == {alices}
    assert bob.pids() == {bobs}
    assert root.pids() == {roots, alices, bobs}


def test_a_process_is_profiled_by_its_user_and_root_but_by_nobody_else():
    root, alice, bob = users()
    root.daemon()
    puppet = alice.puppet()

    assert "belongs to another user" in bob.heaptap("start", "-p", puppet.pid, status=2).stderr
    assert live(alice.profile(puppet)) == 300
    assert live(root.profile(puppet)) == 300


@pytest.mark.parametrize("target", [["--all"], ["-n", "puppet"]], ids=["all", "name"])
def test_a_standing_session_takes_only_its_owners_processes(target):
    root, alice, bob = users()
    root.daemon()
    earlier = [user.puppet() for user in (alice, bob, root)]
    session = alice.start(*target)
    later = [user.puppet() for user in (alice, bob, root)]

    assert [puppet.allocate("site_a") for puppet in earlier + later] == [1, 0, 0, 1, 0, 0]
    assert live(alice.stop(session)) == 200


@pytest.mark.parametrize("powers", [[], ["--inh-caps=+kill", "--ambient-caps=+kill"]],
                         ids=["plain", "capable"])
def test_a_root_daemon_reads_only_memory_that_the_sessions_owner_could(powers):
    root, alice, _ = users()
    root.daemon()
    setpriv = alice.prefix[0]
    puppet = Puppet(setpriv, *powers, *alice.prefix[1:])
    session = alice.start("-p", puppet.pid)
    puppet.allocate("site_a")

    report = alice.heaptap("stop", session, "--metric", "resident", "-o", "-").stdout
    assert ("only the kernel's totals" in report) == bool(powers)
    assert ("libc.so.6" in report) != bool(powers)


def test_a_session_is_hidden_from_other_users_but_not_from_root():
    root, alice, bob = users()
    root.daemon()
    puppet = alice.puppet()
    alices, bobs = alice.start("-p", puppet.pid), bob.start("--all")

    assert (alice.sessions(), bob.sessions()) == ({alices}, {bobs})
    assert root.sessions() == {alices, bobs}
    for command in ("dump", "stop"):
        assert f"you have no session '{alices}'" in bob.heaptap(command, alices, status=2).stderr
    puppet.allocate("site_a")
    assert live(root.stop(alices)) == 100


# ---- Files ----


def test_a_recording_belongs_to_its_user_and_may_go_where_their_groups_allow():
    root, alice = User(0), User(ALICE_ID, groups=[TEAM_ID])
    root.daemon()
    recording = Path("team/alice.heaptap").resolve()
    recording.parent.mkdir()
    recording.parent.chmod(0o770)
    os.chown(recording.parent, 0, TEAM_ID)

    assert live(alice.profile(alice.puppet(), "-o", recording)) == 300
    assert (recording.stat().st_uid, recording.stat().st_gid) == (ALICE_ID, ALICE_ID)


def test_a_daemon_that_cannot_read_a_users_files_still_hands_back_their_recording():
    """So it is for root on NFS."""
    root, alice, _ = users()
    root.daemon("setpriv", "--bounding-set=-dac_override,-dac_read_search")
    session = alice.start("--all", "-o", "a.heaptap")
    alice.puppet().allocate("site_a")

    assert live(alice.stop(session)) == 100
    assert (alice.home / "a.heaptap").stat().st_mode & 0o777 == 0o600


def test_the_daemon_replaces_no_file_in_a_folder_that_the_user_has_lost():
    root, alice, _ = users()
    root.daemon()
    recording = Path("lent/kept.heaptap").resolve()
    recording.parent.mkdir()
    recording.write_text("precious")
    for path in (recording, recording.parent):
        os.chown(path, ALICE_ID, ALICE_ID)

    # The command's own check passes, so only the daemon's rights protect the file.
    session = alice.start("-p", alice.puppet().pid, "-o", recording)
    for path in (recording, recording.parent):
        os.chown(path, 0, 0)

    assert "Permission denied" in alice.heaptap("stop", session, status=2).stderr
    assert recording.read_text() == "precious"


@pytest.mark.parametrize("owner, named", [(ALICE_ID, 300), (BOB_ID, 0)], ids=["own", "another's"])
def test_a_debug_file_is_read_only_if_the_user_could_read_it(owner, named):
    root, alice, _ = users()
    root.daemon()
    debug_file = Path("debug/puppet").resolve()
    debug_file.parent.mkdir()
    shutil.copy("puppet", debug_file)
    debug_file.chmod(0o600)
    os.chown(debug_file, owner, owner)
    run(tool("strip"), "puppet")

    profile = alice.profile(alice.puppet(), "--debug-dir", debug_file.parent)
    assert live(profile, "main@") == 300
    assert live(profile) == named


def test_a_library_that_the_user_cannot_read_gives_names_to_root_alone():
    root, alice, _ = users()
    root.daemon()
    library = build_puppet_library()
    puppet = alice.puppet(name="loader")
    library.chmod(0o600)

    assert live(root.profile(puppet)) == 300
    profile = alice.profile(puppet)
    assert live(profile, "main@") == 300
    assert live(profile) == 0


# ---- HTTP ----


def serve(user, host, *options, launcher=()):
    """Returns the daemon and its port."""
    options = ["--socket", user.home / "socket", "--http", f"{host}:0", *options]
    daemon = user.daemon(*launcher, options=options)
    return daemon, int(read_until(daemon.stderr, "serving").split(":")[-1].strip("/"))


def connect_as(number, host, port):
    os.seteuid(number)
    try:
        return socket.create_connection((host.strip("[]"), port), TIME_LIMIT_S)
    finally:
        os.seteuid(0)


def request(path, header=""):
    return f"GET {path} HTTP/1.0\r\nHost: localhost\r\n{header}\r\n".encode()


def get_as(number, host, port, path="/metrics", header=""):
    with connect_as(number, host, port) as connection, connection.makefile("rb") as stream:
        connection.sendall(request(path, header))
        return int(stream.readline().split()[1]), stream.read().decode(errors="replace")


@pytest.mark.parametrize("bound, host", [
    ("127.0.0.1", "127.0.0.1"), ("127.0.0.2", "127.0.0.2"), ("[::1]", "[::1]"),
    ("127.0.0.1", "[::ffff:127.0.0.1]"),
])
def test_with_no_token_only_the_daemons_user_and_root_are_answered(bound, host):
    if "[" in host and not Path("/proc/net/if_inet6").exists():
        pytest.skip("there is no IPv6 here")
    _, port = serve(User(ALICE_ID), bound)

    assert [get_as(number, host, port)[0] for number in (ALICE_ID, 0)] == [200, 200]
    for path in ("/", "/metrics", "/targets", "/report", "/debug/pprof/heap"):
        status, text = get_as(BOB_ID, host, port, path)
        assert status == 403 and f"you are user {BOB_ID}" in text and "--http-token-file" in text


def test_a_token_lets_another_user_in():
    Path("token").write_text("sesame")
    _, port = serve(User(ALICE_ID), "127.0.0.1", "--http-token-file", Path("token").resolve())

    assert get_as(BOB_ID, "127.0.0.1", port)[0] == 401
    assert get_as(BOB_ID, "127.0.0.1", port, header="Authorization: Bearer sesame\r\n")[0] == 200


def test_a_peer_that_has_closed_its_socket_does_not_pass_for_root():
    daemon, port = serve(User(ALICE_ID), "127.0.0.1")

    # Nobody can read such a peer's answer, but a request with `seconds` would take one of 8 places.
    daemon.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_status(daemon.pid)["State"] == "T")
    for _ in range(8):
        with connect_as(BOB_ID, "127.0.0.1", port) as connection:
            connection.sendall(request("/debug/pprof/heap?seconds=300"))

    # In FIN_WAIT2, which is state 5, the kernel has forgotten whose they were.
    forgotten = f" 0100007F:{port:04X} 05 "
    wait_until(lambda: Path("/proc/net/tcp").read_text().count(forgotten) == 8)
    daemon.send_signal(signal.SIGCONT)

    assert get_as(ALICE_ID, "127.0.0.1", port)[0] == 200
    assert get_as(ALICE_ID, "127.0.0.1", port, "/debug/pprof/heap?seconds=1")[0] == 200


def test_a_daemon_that_cannot_identify_its_peers_answers_nobody():
    environment = preloading("""
        #include <errno.h>
        #include <sys/socket.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int socket(int family, int type, int protocol)
        {
            errno = EAFNOSUPPORT;
            return family == AF_NETLINK ? -1 : syscall(SYS_socket, family, type, protocol);
        }""")
    launcher = [f"LD_PRELOAD={environment['LD_PRELOAD']}"]
    _, port = serve(User(ALICE_ID), "127.0.0.1", launcher=launcher)

    status, text = get_as(ALICE_ID, "127.0.0.1", port)
    assert status == 403 and "cannot tell who you are" in text and "--http-token-file" in text


# ---- The default paths ----


def test_by_default_a_user_finds_their_own_processes_and_root_finds_everyones(machine):
    root, alice, bob = users(machine)
    alices, bobs = alice.puppet(), bob.puppet()

    assert alice.pids() == {alices.pid}
    assert root.pids() == {alices.pid, bobs.pid}
    root.daemon()
    assert live(alice.profile(alices)) == 300
    assert live(root.profile(bobs)) == 300


def test_by_default_each_user_can_have_a_daemon_of_their_own(machine):
    _, alice, bob = users(machine)
    alice.daemon()

    assert "no daemon is listening" in bob.heaptap("start", "--all", status=2).stderr
    bob.daemon()
    assert live(alice.profile(alice.puppet())) == 300
    assert live(bob.profile(bob.puppet())) == 300


@pytest.mark.parametrize("squat", ["mkdir -m 777", "touch", "ln -s /tmp"])
def test_nobody_can_block_a_user_by_taking_the_name_of_their_folder(machine, squat):
    root, alice, bob = users(machine)
    names = [f"/dev/shm/heaptap-{name}" for name in (0, ALICE_ID, f"{ALICE_ID}.0")]
    for name in names:
        run(*bob.prefix, *squat.split(), name)

    early = alice.puppet()
    alice.daemon()
    root.daemon()
    assert live(alice.profile(early)) == 300
    assert live(root.profile(root.puppet())) == 300

    run(*bob.prefix, "rm", "-r", *names)
    assert live(alice.profile(alice.puppet())) == 300


def test_root_is_told_of_a_process_in_a_users_own_session_and_gets_it_afterwards(machine):
    root, alice, _ = users(machine)
    holder = alice.daemon()
    root.daemon()
    puppet = alice.puppet()
    alices = alice.start("-p", puppet.pid)
    puppet.allocate("site_a")

    report = root.stop(root.start("--all")).stderr
    assert f"puppet (pid {puppet.pid}) could not be taken in" in report
    assert f"user {ALICE_ID}'s session s1 of heaptapd (pid {holder.pid})" in report
    assert "loaded libheaptap" not in report
    refusal = root.heaptap("start", "-p", puppet.pid, status=2).stderr
    assert f"'heaptap stop s1' as user {ALICE_ID}" in refusal

    roots = root.start("--all")
    puppet.allocate("site_a")
    assert live(alice.stop(alices)) == 200
    wait_until(lambda: puppet.allocate("site_b"))
    assert live(root.stop(roots), "site_b") == 100


def test_root_profiles_a_service_with_its_own_user_and_a_private_tmp(machine):
    root = User(0, machine)
    run(*machine, "cp", "-r", Path("puppet").resolve(), Path("client").resolve(), "/run")
    service = Puppet(
        *machine, *with_mounts("mount -t tmpfs tmpfs /tmp"), "setpriv", f"--reuid={BOB_ID}",
        f"--regid={BOB_ID}", "--clear-groups", "env", "LD_LIBRARY_PATH=/run/client", "/run/puppet",
    )
    root.daemon()

    assert list(Path(f"/proc/{service.pid}/root/tmp").iterdir()) == []
    assert root.pids() == {service.pid}
    assert live(root.profile(service)) == 300


def test_a_setuid_program_ignores_our_environment(machine):
    root, alice, _ = users(machine)
    run(*machine, "install", f"--owner={BOB_ID}", "--mode=4755", Path("puppet").resolve(), "/run")
    chosen = alice.home / "socket"
    alice.home.chmod(0o755)
    variables = [f"HEAPTAP_SOCKET={chosen}", f"HEAPTAP_RECORD={chosen}"]
    alice.daemon(*variables)
    session = alice.start("--all", "--socket", chosen)

    plain, setuid = alice.puppet(*variables), alice.puppet(*variables, "/run/puppet")
    if f"Uid:\t{ALICE_ID}\t{BOB_ID}" not in Path(f"/proc/{setuid.pid}/status").read_text():
        pytest.skip("setuid has no effect here")

    assert (plain.allocate("site_a"), setuid.allocate("site_a")) == (1, 0)
    assert [path.name.split("-")[1] for path in alice.home.glob("socket.d/*")] == [str(plain.pid)]
    alice.heaptap("stop", session, "--socket", chosen)

    # It went to the default paths, where it is open to root and to neither of its users.
    root.daemon()
    for number in (ALICE_ID, BOB_ID):
        refusal = User(number, machine).heaptap("start", "-p", setuid.pid, status=2)
        assert "run heaptap with sudo" in refusal.stderr
    assert live(root.profile(setuid)) == 300


def test_the_systemd_units_capabilities_and_read_only_root_suffice(machine):
    unit = (BUILD / "daemon/systemd/heaptapd.service").read_text()
    names = re.findall(r"\bCAP_(\w+)", unit)
    root, alice, _ = users(machine)
    root.daemon(
        *with_mounts("mount -o remount,bind,ro /"), "setpriv", "--no-new-privs",
        "--bounding-set=-all," + ",".join(f"+{name.lower()}" for name in names),
    )
    library = build_puppet_library()
    puppet = alice.puppet(name="loader")

    assert live(alice.profile(puppet)) == 300
    library.unlink()
    assert live(root.profile(puppet)) == 300


# ---- Containers and pid reuse ----


@pytest.mark.parametrize("is_early", [True, False], ids=["before the session", "during it"])
def test_a_container_is_profiled_under_its_host_pid_with_its_own_binaries(is_early):
    root = User(0)
    root.daemon()
    library = build_puppet_library()
    variant = build_puppet("variant.so", "-shared", "-fPIC", "-Dsite_a=contained_site")
    container = [*pid_namespace(), *after(f"mount --bind {variant} {library}")]

    session = None if is_early else root.start("-n", "loader")
    puppet = root.puppet(*container, name="loader")
    (host_pid,) = root.pids()
    session = session or root.start("-p", host_pid)
    puppet.allocate("site_a", count=3, size=100)
    profile = root.stop(session)

    assert puppet.pid == 1
    assert f"PPid:\t{puppet.process.pid}\n" in Path(f"/proc/{host_pid}/status").read_text()
    assert {sample.labels["pid"] for sample in profile.samples} == {str(host_pid)}
    assert (live(profile, "contained_site"), live(profile, "site_a")) == (300, 0)


class Reuse:
    """A daemon in a pid namespace where every puppet gets the same pid."""

    PID = 500
    SET_PID = f"echo {PID - 1} >/proc/sys/kernel/ns_last_pid"

    def __init__(self):
        require("choosing a pid", *pid_namespace(), "sh", "-c", self.SET_PID)
        self.daemon = User(0).daemon(*pid_namespace())
        spaces = f"/proc/{self.daemon.pid}/ns"
        self.root = User(
            0, [tool("nsenter"), f"--pid={spaces}/pid_for_children", f"--mount={spaces}/mnt"]
        )

    def puppet(self):
        puppet = self.root.puppet("sh", "-c", f'{self.SET_PID} && "$0"; exit')
        assert puppet.pid == self.PID
        return puppet


def test_a_session_on_a_pid_does_not_pass_to_the_next_process_with_that_pid():
    reuse = Reuse()
    first = reuse.puppet()
    session = reuse.root.start("-p", Reuse.PID)
    first.allocate("site_a")

    # The daemon is kept from seeing the pid free.
    os.killpg(reuse.daemon.pid, signal.SIGSTOP)
    first.exit()
    second = reuse.puppet()
    os.killpg(reuse.daemon.pid, signal.SIGCONT)
    next_session = reuse.root.start("-p", Reuse.PID)
    second.allocate("site_b")

    old, new = reuse.root.stop(session), reuse.root.stop(next_session)
    assert (live(old, "site_a"), live(old, "site_b")) == (100, 0)
    assert (live(new, "site_a"), live(new, "site_b")) == (0, 100)


def test_two_processes_with_one_pid_stay_apart_in_one_session():
    reuse = Reuse()
    session = reuse.root.start("-n", "puppet")
    first = reuse.puppet()
    first.allocate("site_a", size=100)
    first.exit()

    # The second one's block has the same id and slot as the first one's.
    second = reuse.puppet()
    second.allocate("site_a", size=7)
    second.free("site_a")

    profile = reuse.root.stop(session)
    assert (live(profile), profile.total("site_a", "alloc_space")) == (0, 107)
    assert live(profile, "at_start") == Puppet.START_BYTES
    assert profile.total("at_start", "alloc_space") == 2 * Puppet.START_BYTES
    assert "2 processes" in profile.stderr

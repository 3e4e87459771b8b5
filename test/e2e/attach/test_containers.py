"""Attaching needs no file that the process can see, and no right that a debugger would not."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from confinement import (
    ALICE, BOB, SYSTEM_SERVICE, Server, Stage, as_user, assert_profiled_and_restored, needs_root,
    needs_x86, require, require_reading_filters, work_in_public,
)
from daemon import start_daemon, start_session
from harness import run, tool, wait_until

pytestmark = [needs_x86, needs_root]


@pytest.fixture(scope="module")
def stage():
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        yield Stage(Path(folder))


@pytest.fixture(autouse=True)
def public_folder(isolation, monkeypatch):
    monkeypatch.chdir(work_in_public())


def libraries_of(program):
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", run("ldd", program).stdout)]


def make_image(stage):
    """A root folder with the server, at a path that the host lacks, and with only glibc."""
    root = Path("image").resolve()
    files = {Path("/app/confined"): stage.server}
    files.update({path: path for path in libraries_of(stage.server)})
    for inside, source in files.items():
        copy = root / inside.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    (root / "proc").mkdir()
    for path in root, *root.rglob("*"):
        path.chmod(0o755)
    return root


def start_container(stage, owner, has_own_users, *steps):
    launcher = [*(as_user(owner) if owner else []), tool("unshare"), "--mount", "--pid", "--fork",
                "--net", "--ipc", *(["--map-root-user"] if has_own_users else [])]
    require("a container", *launcher, "--mount-proc", "true")
    return Server(*launcher, *stage.confine(f"root={make_image(stage)}", *steps), "/app/confined")


@pytest.mark.parametrize("owner, has_own_users, user", [
    (0, False, 0), (0, True, 0), (ALICE, True, ALICE), (ALICE, True, 0),
], ids=["root", "root-with-own-users", "rootless", "rootless-seen-by-root"])
def test_a_container_is_profiled_with_nothing_mounted_into_it(stage, owner, has_own_users, user):
    server = start_container(stage, owner, has_own_users)
    mounts = Path(f"/proc/{server.pid}/mounts").read_text()
    assert [(line.split()[1], line.split()[3][:2]) for line in mounts.splitlines()] == [
        ("/", "ro"), ("/proc", "rw")]

    for _ in range(2):
        assert_profiled_and_restored(server, stage.heaptap(user))
    assert Path(f"/proc/{server.pid}/mounts").read_text() == mounts
    assert str(stage.folder) not in Path(f"/proc/{server.pid}/maps").read_text()
    server.exit()


def test_a_container_under_a_filter_like_dockers_that_has_left_root(stage):
    require_reading_filters()
    allowed = set(SYSTEM_SERVICE) - {"socket", "clone", "clone3"}
    server = start_container(stage, 0, False, "docker=" + ",".join(allowed))
    server.ask("user", BOB)
    assert_profiled_and_restored(server, stage.heaptap())
    server.exit()


def test_a_container_joins_a_daemons_session_and_is_restored_when_that_dies(stage):
    server = start_container(stage, ALICE, True)
    ranges = server.code_ranges(whole_pages=False)
    code = server.read(ranges)
    daemon = start_daemon()

    session = start_session("-p", server.pid)
    wait_until(server.has_joined)
    server.ask("keep")
    assert session.dump().total("keep_rows", "inuse_space") == 3000
    assert server.read(ranges) != code

    daemon.kill()
    wait_until(lambda: server.read(ranges) == code)
    server.exit()


def test_a_user_needs_no_capability_for_their_own_process(stage):
    server = Server(*as_user(ALICE), stage.server)
    assert_profiled_and_restored(server, stage.heaptap(ALICE))
    server.exit()


def test_root_reaches_a_process_that_has_dropped_its_privileges(stage):
    server = Server(stage.server)
    server.ask("user", BOB)
    assert os.stat(f"/proc/{server.pid}/mem").st_uid == 0, "it is not dumpable"
    assert_profiled_and_restored(server, stage.heaptap())
    server.exit()


@pytest.mark.parametrize("user", [0, ALICE], ids=["root", "owner"])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_libc_may_have_been_upgraded_on_disk(stage, fate, user):
    Path("lib").mkdir()
    libc, loader = (Path(shutil.copy(path, "lib")).resolve() for path in libraries_of(stage.server))
    for path in libc, loader, libc.parent:
        path.chmod(0o755)
    server = Server(*as_user(ALICE), loader, "--library-path", libc.parent, stage.server)

    for path in libc, loader:
        path.unlink()
        if fate == "replaced":
            shutil.copy(stage.folder / "confine", path)
    assert f"{libc} (deleted)" in Path(f"/proc/{server.pid}/maps").read_text()
    assert_profiled_and_restored(server, stage.heaptap(user))
    server.exit()


def test_a_kernel_that_refuses_executable_memfds_is_no_obstacle(stage):
    """The setting belongs to a pid namespace, which the command joins."""
    launcher = [tool("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c",
                'echo 2 > /proc/sys/vm/memfd_noexec && exec "$@"', "sh"]
    require("vm.memfd_noexec", *launcher, "true")
    server = Server(*launcher, stage.server)
    inside = [tool("nsenter"), "--target", server.pid, "--pid", "--mount", f"--wd={Path.cwd()}"]
    run(*inside, *stage.heaptap(), "record", "-p", 1, "--duration", "100ms", "-o", "out.pb.gz")
    server.ask("keep")
    assert "libheaptap-malloc.so" in Path(f"/proc/{server.pid}/maps").read_text()

"""However libheaptap gets into a process, and however often, there is one core and one profile."""

import errno

import pytest

from harness import BUILD, ROOT, TRANSPORTS, compile_program, run
from unharmed import live, pids, record_unharmed

INCLUDE = f"-I{ROOT}/client/include"
ARCHIVE = BUILD / "client/libheaptap.a"
LOADS = 100

# The shim is in every command that `record` starts, unless the command removes it.
LAUNCHERS = {"with_shim": [], "alone": ["env", "-u", "LD_PRELOAD"]}

on_both_transports = pytest.mark.parametrize("transport", TRANSPORTS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Hosts and plugins, named for how they link libheaptap. Plugins are found by RUNPATH."""
    folder = tmp_path_factory.mktemp("loader")
    (folder / "plugins").mkdir()
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins"

    def plugin(source, name, *flags, **options):
        compile_program(
            source, "-shared", "-fPIC", INCLUDE, f"-DNAME={name}", *flags, **options,
            output=folder / f"plugins/{name}.so",
        )

    def host(name, *flags, **options):
        compile_program("loader_host.c", runpath, *flags, **options, output=folder / name)

    plugin("loader_part.c", "shared", libheaptap=True)
    plugin("loader_part.c", "archive", ARCHIVE)
    plugin("loader_part.c", "hidden", ARCHIVE, "-Wl,--exclude-libs,ALL")
    plugin("loader_load.c", "first", "-DSIZE=1000")
    plugin("loader_load.c", "second", "-DSIZE=200")

    own = compile_program("loader_part.c", "-c", INCLUDE, "-DNAME=own", output=folder / "own.o")
    host("plain")
    host("shared", own, libheaptap=True)
    host("archive", own, ARCHIVE)
    host("static", own, ARCHIVE, "-static")
    compile_program("loader_load.c", runpath, output=folder / "load")
    return folder


def assert_one_core(profile, parts):
    assert profile.stdout.split() == [str(number + 1) for number in range(len(parts))]
    assert len(pids(profile)) == 1
    for part in parts:
        assert live(profile, f"{part}@", f"{part}@{part}") == [1000, 1000]
        assert profile.total(f"{part}@", "alloc_space") == 1200


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("host, ending, plugins", [
    ("shared", "keep", []),
    ("archive", "keep", []),
    ("plain", "close", ["shared"]),
    ("plain", "close", ["archive"]),
    ("plain", "keep", ["shared", "archive", "hidden"]),
    ("plain", "close", ["hidden", "archive", "shared"]),
    ("shared", "close", ["hidden", "archive", "shared"]),
    ("archive", "close", ["shared", "archive", "hidden"]),
], ids=lambda value: "+".join(value) if isinstance(value, list) else value)
def test_all_copies_of_the_library_share_one_core(folder, launcher, host, ending, plugins):
    profile = record_unharmed(*LAUNCHERS[launcher], folder / host, ending, *plugins)
    assert_one_core(profile, plugins if host == "plain" else ["own", *plugins])
    assert live(profile, "with_malloc") == [30 if launcher == "with_shim" else 0]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_all_copies_share_one_socket(folder, launcher):
    plugins = ["hidden", "shared", "archive"]
    command = [*LAUNCHERS[launcher], folder / "plain", "close", *plugins]
    assert_one_core(record_unharmed(*command, transport="socket"), plugins)


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("plugin", ["shared", "hidden"])
def test_a_reloaded_plugin_adds_to_its_heap(folder, launcher, plugin):
    profile = record_unharmed(*LAUNCHERS[launcher], folder / "plain", "close", *[plugin] * 3)
    assert profile.stdout.split() == ["1", "2", "3"]
    assert live(profile, f"{plugin}@{plugin}") == [3 * 1000]


@on_both_transports
def test_a_fully_static_program_reports_its_own_heap(folder, transport):
    profile = record_unharmed(folder / "static", transport=transport)
    assert_one_core(profile, ["own"])
    assert profile.heaps == {"own"}


@on_both_transports
def test_plugins_keep_their_names_while_threads_load_and_unload_them(folder, transport):
    profile = record_unharmed(folder / "load", "concurrent", transport=transport)
    leaves = [
        sum(s.values["inuse_space"] for s in profile.samples if s.functions[:1] == [name])
        for name in ("first", "second", "on_load_and_unload", "under_loader_lock")
    ]
    assert leaves == [LOADS * 1000, LOADS * 200, 2 * LOADS * 2, 0]


def test_a_plugin_in_a_namespace_of_its_own_is_unharmed(folder):
    assert live(record_unharmed(folder / "load", "new_namespace"), "under_loader_lock") == [30]


def test_a_deeply_bound_plugin_counts(folder):
    """Its thread-local storage takes 1,000 bytes, and so does its call of malloc."""
    assert live(record_unharmed(folder / "load", "deep_binding"), "first") == [2000]


@pytest.mark.parametrize("entries, results", [
    (8, [7, 7, 0, -errno.ENOSYS, -errno.EINVAL, 0]),
    (200, [7] * 6),
], ids=["older", "newer"])
def test_a_copy_forwards_to_a_core_of_another_release_only_what_that_has(entries, results):
    core = compile_program("other_release.c", "-shared", "-fPIC", f"-DENTRIES={entries}",
                           output="core.so")
    program = compile_program("other_release.c", INCLUDE, ARCHIVE)
    assert run(program, env={"LD_PRELOAD": core}).stdout.split() == [str(each) for each in results]


def test_a_signal_handler_that_forks_during_a_fork_leaves_no_lock_held():
    library = compile_program("nested_fork.c", "-shared", "-fPIC", "-DLIBRARY", "-Wl,-z,initfirst",
                              output="interrupt.so")
    program = compile_program("nested_fork.c", "-Wl,--no-as-needed", library)
    assert live(record_unharmed(program, "fork_in_fork"), "afterwards") == [2 * 4321]

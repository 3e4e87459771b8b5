"""The malloc shim with jemalloc, tcmalloc and mimalloc: each block counts once."""

import dataclasses
import re
from pathlib import Path

import pytest

from daemon import read_line, start_daemon, start_session
from harness import BUILD, HEAPTAP, compile_program, finish, missing, record, run, start, tool

LIBRARIES = {"jemalloc": "jemalloc", "tcmalloc": "tcmalloc_minimal", "mimalloc": "mimalloc"}
SHIM = BUILD / "client/libheaptap-malloc.so"
SIZE = 256  # of each block in allocator_forms.cc
STANDARD_FORMS = 22
BLOCKS = 10

each_allocator = pytest.mark.parametrize("allocator", LIBRARIES)

# Debian's mimalloc aborts when new fails, profiled or not.
each_with_new_handler = pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc"])


def library(allocator):
    path = Path(run(tool("cc"), f"-print-file-name=lib{LIBRARIES[allocator]}.so").stdout.strip())
    return path.resolve() if path.is_absolute() else missing(allocator)


def linking(allocator):
    return f"-D{allocator.upper()}", "-Wl,--no-as-needed", library(allocator)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """compile_program(), once for each set of arguments."""
    programs = {}

    def build(source, *flags):
        if (source, flags) not in programs:
            output = tmp_path_factory.mktemp("built") / Path(source).stem
            standard = ["-std=c++17", "-fsized-deallocation"] if source.endswith(".cc") else []
            programs[source, flags] = compile_program(source, *standard, *flags, output=output)
        return programs[source, flags]

    return build


def preloading(*libraries):
    """A command prefix, which leaves heaptap itself alone and sets the order exactly."""
    return "env", "LD_PRELOAD=" + ":".join(map(str, libraries))


def figures(profile, site):
    metrics = "alloc_objects", "alloc_space", "inuse_space"
    return tuple(profile.total(site, metric) for metric in metrics)


def assert_exact(profile):
    forms = profile.stdout.split()
    assert len(forms) >= STANDARD_FORMS
    found = {form: figures(profile, form) for form in forms}
    assert found == dict.fromkeys(forms, (BLOCKS, BLOCKS * SIZE, SIZE))


def assert_unbiased(*command):
    # A block is sampled with p = 1 - e^(-256/2048) = 0.1175, so the relative deviation of a form's
    # total is sqrt((1 - p) / (p * blocks)) = 4.3%, and of all of them under 1%.
    blocks = 4000
    profile = record(*command, blocks, interval=2048, options=["--seed", 1])
    ratios = {
        form: profile.total(form, "alloc_space") / (blocks * SIZE)
        for form in profile.stdout.split()
    }
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), rel=0.2)
    assert sum(ratios.values()) / len(ratios) == pytest.approx(1, rel=0.04)


def test_each_form_counts_once_with_glibc(built):
    assert_exact(record(built("allocator_forms.cc"), BLOCKS))


@each_allocator
@pytest.mark.parametrize("flags", ["", "-Wl,-z,now -fno-plt", "-fno-pie -no-pie"])
def test_each_form_counts_once_with_a_linked_allocator(built, allocator, flags):
    assert_exact(record(built("allocator_forms.cc", *linking(allocator), *flags.split()), BLOCKS))


@each_allocator
@pytest.mark.parametrize("bind_now", ["", "1"])
def test_each_form_counts_once_with_a_preloaded_allocator(built, allocator, bind_now):
    prefix = *preloading(SHIM, library(allocator)), f"LD_BIND_NOW={bind_now}"
    assert_exact(record(*prefix, built("allocator_forms.cc"), BLOCKS))


@each_allocator
def test_sampled_totals_are_unbiased(built, allocator):
    assert_unbiased(built("allocator_forms.cc", *linking(allocator)))


@each_allocator
def test_a_plugin_loaded_later_counts_once(built, allocator):
    plugin = built("allocator_forms.cc", "-shared", "-fPIC", f"-D{allocator.upper()}")
    assert_exact(record(built("allocator_host.c", *linking(allocator)), BLOCKS, plugin))


@each_allocator
def test_a_program_keeps_the_forms_of_new_that_it_replaces(built, allocator):
    own_new = built("allocator_own_new.cc", "-c")
    program = built("allocator_forms.cc", own_new, *linking(allocator))
    profile = record(program, BLOCKS)

    assert_exact(profile)
    assert re.search(r"own new: [1-9]\d+\n", run(program, BLOCKS).stderr)[0] in profile.stderr


@each_allocator
@pytest.mark.parametrize("is_first", [True, False])
def test_another_preload_sees_the_same_calls_and_changes_no_total(built, allocator, is_first):
    watcher = built("allocator_watcher.c", "-shared", "-fPIC")
    program = built("allocator_forms.cc", *linking(allocator))
    prefix = preloading(watcher, SHIM) if is_first else preloading(SHIM, watcher)
    profile = record(*prefix, program, BLOCKS)

    assert_exact(profile)
    alone = run(*preloading(watcher), program, BLOCKS)
    assert re.search(r"watched: \d+\n", alone.stderr)[0] in profile.stderr
    assert_unbiased(*prefix, program)


def test_a_malloc_built_on_mallocx_is_unbiased(built):
    adapter = built("allocator_watcher.c", "-shared", "-fPIC", "-DONTO=mallocx")
    assert_unbiased(*preloading(SHIM, adapter), built("allocator_forms.cc", *linking("jemalloc")))


def play(built, allocator, scene, *flags):
    """Profiles a scene of allocator_edges.cc, which must print what it does unprofiled."""
    program = built("allocator_edges.cc", *(linking(allocator) if allocator else ()), *flags)
    profile = record(program, scene)
    assert profile.stdout == run(program, scene).stdout
    return profile


@each_with_new_handler
def test_counting_goes_on_in_a_new_handler_and_after_its_exception(built, allocator):
    profile = play(built, allocator, "fail")

    assert profile.stdout == "caught\ncaught\n"
    assert figures(profile, "in_handler") == (2, 222, 222)
    assert figures(profile, "after_failure") == (2, 555, 555)


@each_with_new_handler
def test_a_new_that_its_handler_rescues_counts_once(built, allocator):
    profile = play(built, allocator, "rescue")

    assert profile.stdout == "handled\n"
    assert profile.total("rescued", "alloc_space") // (1 << 28) == 1  # the handler adds a little


def test_the_program_keeps_its_allocator_and_finds_no_other(built):
    prints = {play(built, allocator, "identify").stdout for allocator in [None, *LIBRARIES]}
    assert len(prints) == 4


@each_allocator
@pytest.mark.parametrize("flags", ["", "-fno-pie -no-pie"])
def test_function_pointers_stay_equal(built, allocator, flags):
    assert play(built, allocator, "pointers", *flags.split()).stdout.startswith("11")


@each_allocator
def test_page_protections_are_restored(built, allocator):
    assert "r--p" in play(built, allocator, "protections").stdout


def test_a_resize_counts_unless_it_fails(built):
    assert figures(play(built, "jemalloc", "resize"), "resize") == (3, 100 + 1000 + 1010, 1010)


def test_a_path_counts_only_if_it_was_allocated(built):
    size = len("/dev") + 1
    assert figures(play(built, "mimalloc", "path"), "resolve_path") == (1, size, size)


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_sized_frees_count_in_any_library(built, hash_style):
    flags = "-shared", "-fPIC", "-DLIBRARY", f"-Wl,--hash-style={hash_style}"
    program = built("allocator_sized.c", built("allocator_sized.c", *flags))
    assert figures(record(program), "main") == (3, 747, 7)


@each_allocator
def test_hooks_take_over_where_redirection_is_refused(built, allocator):
    program = built("allocator_forms.cc")
    prefix = built("allocator_strict.c"), tool("env"), preloading(SHIM, library(allocator))[1]
    assert_exact(record(*prefix, program, BLOCKS))


@each_allocator
def test_each_form_counts_once_with_an_allocator_preloaded_before_the_shim(built, allocator):
    program = built("allocator_forms.cc", *linking(allocator))
    prefix = preloading(library(allocator), SHIM)
    assert_exact(record(*prefix, program, BLOCKS))
    assert_unbiased(*prefix, program)


def archive(name):
    path = Path(run(tool("cc"), f"-print-file-name=lib{name}.a").stdout.strip())
    return path if path.is_absolute() else missing(path.name)


@pytest.mark.parametrize("allocator, name, flags", [
    ("jemalloc", "jemalloc_pic", ""),
    ("jemalloc", "jemalloc", "-fno-pie -no-pie"),
    ("tcmalloc", "tcmalloc_minimal", "-fno-pie -no-pie"),
])
def test_each_form_counts_once_with_an_allocator_in_the_executable(built, allocator, name, flags):
    program = built("allocator_forms.cc", f"-D{allocator.upper()}", archive(name), *flags.split())
    assert_exact(record(program, BLOCKS))
    assert_unbiased(program)


def test_counting_goes_on_after_an_exception_from_the_executables_new(built):
    profile = play(built, None, "fail", "-DJEMALLOC", archive("jemalloc_pic"))

    assert profile.stdout == "caught\ncaught\n"
    assert figures(profile, "after_failure") == (2, 555, 555)


def test_each_form_counts_once_with_the_proxy_of_onetbb(built):
    proxy = Path(run(tool("cc"), "-print-file-name=libtbbmalloc_proxy.so.2").stdout.strip())
    if not proxy.is_absolute():
        missing("oneTBB")
    assert_exact(record(built("allocator_forms.cc", "-Wl,--no-as-needed", proxy), BLOCKS))


@each_allocator
def test_calls_bound_straight_to_libc_count_beside_another_allocator(built, allocator):
    Path("a.c").write_text("""
        #include <dlfcn.h>
        #include <stddef.h>
        int main(void) {
            void *libc = dlopen("libc.so.6", RTLD_NOW);
            void *(*take)(size_t) = dlsym(libc, "malloc");
            void (*give)(void *) = dlsym(libc, "free");
            give(take(50000)), take(70000);
        }""")
    profile = record(compile_program(Path("a.c"), "-O0", *linking(allocator)))
    own = [sample.values for sample in profile.samples if sample.values["alloc_space"] >= 50000
           and sample.passes_through("main")]
    assert sum(values["alloc_space"] for values in own) == 120000
    assert sum(values["inuse_space"] for values in own) == 70000


@each_allocator
def test_each_form_counts_once_in_an_attached_process(built, allocator):
    program = start(built("allocator_forms.cc", *linking(allocator)), BLOCKS, "wait")
    read_line(program.stdout)
    start_daemon()
    session = start_session("-p", program.pid)
    forms = finish(program).stdout
    assert_exact(dataclasses.replace(session.stop(), stdout=forms))


def test_a_late_session_sees_calls_through_a_handle_to_libc():
    Path("a.c").write_text("""
        #include <dlfcn.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) {
            void *libc = dlopen("libc.so.6", RTLD_NOW);
            void *(*take)(size_t) = dlsym(libc, "malloc");
            void (*give)(void *) = dlsym(libc, "free");
            for (char line; write(1, "\\n", 1) == 1 && read(0, &line, 1) == 1;)
                give(malloc(5000)), take(700);
        }""")
    start_daemon()
    program = start(HEAPTAP, "exec", compile_program(Path("a.c"), "-O0"))
    read_line(program.stdout)
    session = start_session("-p", program.pid)
    print(file=program.stdin, flush=True)
    read_line(program.stdout)
    assert session.stop().total("main", "inuse_space") == 700

"""The shim is inherited by every child. Where it cannot work it stands aside, and says so."""

import re
from pathlib import Path

import pytest

from daemon import read_line, start_daemon
from harness import BUILD, HEAPTAP, compile_program, heaptap, record, run, start, tool
from unharmed import live, record_unharmed

SHIM = BUILD / "client/libheaptap-malloc.so"

THROUGH_SHELL = ["sh", "-c", '"$@"; exit $?', "sh"]

# Some sanitizers cannot start where the kernel spreads mappings widely.
FIXED_ADDRESSES = ["setarch", "-R"]

REPLACING_MALLOC = [
    "gcc -fsanitize=address", "gcc -fsanitize=thread", "gcc -fsanitize=leak",
    "gcc -fsanitize=address -static-libasan", "gcc -fsanitize=thread -static-libtsan",
    "clang -fsanitize=address", "clang -fsanitize=thread", "clang -fsanitize=memory",
    "clang -fsanitize=leak", "clang -fsanitize=scudo", "clang -fmemory-profile",
]
OTHERS = [
    "gcc -fsanitize=undefined", "clang -fsanitize=undefined", "clang -fsanitize=safe-stack",
    "clang -fsanitize=cfi -flto -fuse-ld=lld -fvisibility=hidden",
]


def build(command, *flags, **options):
    compiler, *sanitizer = command.split()
    return compile_program("sanitized.c", *sanitizer, *flags, compiler=compiler, **options)


def assert_runs_idle_and_recorded(program):
    command = [*FIXED_ADDRESSES, *THROUGH_SHELL, program]
    idle = heaptap("exec", *command)
    assert (idle.stdout, idle.stderr) == ("ran\n", "")
    return record_unharmed(*command)


def assert_left_out(profile, name, reason):
    warning = rf"warning: {name} \(pid \d+\) could not be taken in: {reason}"
    assert re.search(warning, profile.stderr)


@pytest.mark.parametrize("command", REPLACING_MALLOC)
def test_a_program_whose_sanitizer_has_its_own_malloc_runs_and_is_named(command):
    assert_left_out(assert_runs_idle_and_recorded(build(command)), "sanitized", "a sanitizer has")


@pytest.mark.parametrize("command", OTHERS)
def test_a_program_with_any_other_sanitizer_is_profiled(command):
    profile = assert_runs_idle_and_recorded(build(command))
    assert profile.total("work", "alloc_space") == 3 * (100 + 100000 + 64 + 10)


def test_a_program_with_the_data_flow_sanitizer_runs():
    Path("a.c").write_text('#include <stdlib.h>\nint main(void) { return !malloc(1); }')
    program = compile_program(Path("a.c"), "-O0", "-fsanitize=dataflow", compiler="clang")
    heaptap("exec", *FIXED_ADDRESSES, program)
    record(*FIXED_ADDRESSES, program)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("fault", ["overflow", "leak"])
def test_a_sanitizer_reports_the_same_stacks_under_the_shim(compiler, fault):
    program = build(f"{compiler} -fsanitize=address", "-fno-omit-frame-pointer")

    def frames(*launcher):
        report = run(*launcher, *FIXED_ADDRESSES, program, fault, status=1).stderr
        return re.findall(r"#(\d+) 0x\w+ +(?:in )?\(?([^\s+]+)", report)

    assert ("1", "misbehave") in frames()
    assert frames(HEAPTAP, "exec") == frames()


@pytest.mark.parametrize("command", ["gcc -fsanitize=address", "clang -fsanitize=thread"])
def test_a_sanitized_program_still_reports_its_own_heaps(command):
    profile = assert_runs_idle_and_recorded(build(command, "-DWITH_LIBRARY", libheaptap=True))
    assert live(profile, "pool@main") == [4321]


def test_a_musl_program_runs_and_is_named():
    assert_left_out(assert_runs_idle_and_recorded(build("musl-gcc")), "sanitized",
                    "its C library is not glibc")


def test_the_shim_asks_the_loader_for_nothing_that_may_be_missing():
    assert not re.search("NEEDED|VERNEED", run(tool("readelf"), "-d", SHIM).stdout)
    imports = run(tool("nm"), "-D", "--undefined-only", SHIM).stdout.splitlines()
    assert {line.split()[0] for line in imports} == {"w"}


def test_a_session_on_a_process_that_stood_aside_gives_the_cause():
    Path("a.c").write_text('#include <stdio.h>\n'
                           'int main(void) { puts("up"); fflush(0); getchar(); }')
    process = start(HEAPTAP, "exec", compile_program(Path("a.c"), compiler="musl-gcc"))
    read_line(process.stdout)
    start_daemon()
    assert "its C library is not glibc" in heaptap("start", "-p", process.pid, status=2).stderr


def test_the_shim_passes_by_libraries_that_wrap_what_it_calls():
    library = compile_program("wrapping.c", "-shared", "-fPIC", "-fno-builtin", "-DLIBRARY",
                              output="wrapping.so")
    profile = record_unharmed(compile_program("wrapping.c", "-Wl,--no-as-needed", library))
    assert live(profile, "afterwards") == [4321]


def test_valgrind_finds_the_leaks_and_the_errors_that_it_finds_alone():
    Path("a.c").write_text('#include <stdlib.h>\n'
                           'int main(void) { for (int i = 0; i < 99; i++) malloc(10000); }')
    command = [tool("valgrind"), "--leak-check=full", compile_program(Path("a.c"), "-O0", "-w")]
    verdicts = re.compile(r"definitely lost: .*|ERROR SUMMARY: \d+")
    profile = record(*command)
    assert verdicts.findall(profile.stderr) == verdicts.findall(run(*command).stderr)
    assert "definitely lost: 990,000 bytes" in profile.stderr
    assert "or valgrind has" in profile.stderr


def test_glibcs_own_checks_of_malloc_stay_on():
    Path("a.c").write_text('#include <malloc.h>\n'
                           'int main(void) { return malloc_usable_size(malloc(20)); }')
    script = 'LD_PRELOAD="$LD_PRELOAD libc_malloc_debug.so.0" MALLOC_CHECK_=3 exec "$0"'
    command = ["sh", "-c", script, compile_program(Path("a.c"), "-O0")]
    run(*command, status=20)
    assert record(*command, status=20).total("main", "alloc_space") == 20

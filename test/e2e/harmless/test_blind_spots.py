"""Where heaptap cannot see all, it still harms nothing, and says what it missed."""

import re
import shutil
from pathlib import Path

import pprof
from daemon import Puppet, start_daemon, start_session
from harness import BUILD, HEAPTAP, compile_program, heaptap, record, run, tool


def test_short_lived_children_of_a_raw_clone_are_sampled_without_bias():
    profile = record(compile_program("raw_clones.c"), interval=4096, options=["--seed", 1])
    # 1,200 blocks sampled with chance 0.217 have a standard deviation of 5.5%.
    assert abs(profile.total("in_child", "inuse_space") / 1_200_000 - 1) < 4 * 0.055


def test_a_program_may_exit_inside_a_sandbox():
    program = compile_program("sandboxed_exit.c")
    assert heaptap("exec", program).stdout == "buffered until exit\n"
    assert record(program).stdout == "buffered until exit\n"


def test_a_short_program_that_is_run_without_the_shim_is_named():
    profile = record(tool("env"), "-i", tool("true"))
    assert re.search(r"warning: true \(pid \d+\) is not in this profile", profile.stderr)


def test_a_long_program_that_a_bare_system_call_runs_without_the_shim_is_a_loss():
    Path("bare.c").write_text("""
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) { return syscall(SYS_execve, argv[1], argv + 1, NULL); }
    """)
    profile = record(compile_program(Path("bare.c").resolve()), tool("sleep"), 4)
    assert "it called exec, and the new program is not in" in profile.stderr


def test_a_low_file_size_limit_only_makes_the_ring_smaller():
    program = compile_program("one_block.c")
    summary = run(tool("prlimit"), "--fsize=200000", HEAPTAP, "record", "-i", 1, program).stderr
    assert "exact" in summary and "warning" not in summary


def test_a_library_with_no_build_id_never_gets_names_from_its_replacement():
    flags = ["-shared", "-fPIC", "-Wl,--build-id=none"]
    for _ in range(4):
        compile_program("symbols_library.c", *flags, output="libnamed.so")
        compile_program("symbols_library.c", *flags, "-DRENAME", output="other.so")
        program = compile_program(
            "replaces_library.c", "-L.", "-lnamed", f"-Wl,-rpath,{Path.cwd()}"
        )
        profile = record(program)
        assert profile.total("main", "inuse_space") == 4242
        assert "impostor" not in str(profile.samples)


def test_heaptap_works_from_a_folder_with_a_space_beside_another_installations_shim():
    shim = BUILD / "client/libheaptap-malloc.so"
    for path in (HEAPTAP, shim):
        copy = "my tools" / path.relative_to(BUILD)
        copy.parent.mkdir(parents=True)
        shutil.copy(path, copy)

    command = ["record", "-i", 1, "-o", "out.pb.gz", "--", "sh", "-c", "echo $LD_PRELOAD"]
    result = run("my tools/daemon/heaptap", *command, env={"LD_PRELOAD": f"{shim} libm.so.6"})
    assert result.stdout == "libheaptap-malloc.so:libm.so.6\n"
    assert pprof.read(Path("out.pb.gz"))


def test_a_daemon_that_has_the_shim_loaded_leaves_itself_alone():
    start_daemon(env={"LD_PRELOAD": BUILD / "client/libheaptap-malloc.so"})
    session = start_session("--all")
    Puppet().exit()
    assert "heaptapd" not in session.stop().stderr


def test_a_pprof_file_does_not_add_the_peaks_of_two_processes_with_one_pid():
    program = compile_program("one_block.c")
    heaptap("record", "-i", 1, "-o", "run.heaptap", "--", "sh", "-c", f"exec {program}")
    heaptap("report", "run.heaptap", "--metric", "peak", "-o", "both.pb.gz")

    def peak(file):
        return re.search(r"^  peak +([\d.]+ \w+)", heaptap("report", file).stdout, re.MULTILINE)[1]

    assert peak("both.pb.gz") == peak("run.heaptap")

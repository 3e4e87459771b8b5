"""Generated code is named from the perf map of its own process, and from no other file."""

import os
import platform
import shlex
from pathlib import Path

import pytest

import pprof
from harness import HEAPTAP, compile_program, finish, heaptap, run, start, tool, wait_until
from named_program import LEAK, leak_frames

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it uses x86-64 code")
root_only = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program("generates_code.c", output=tmp_path_factory.mktemp("jit") / "jit")


class Runtime:
    """A recorded process that has allocated from generated code, and waits."""

    def __init__(self, *command):
        self.recorder = start(HEAPTAP, "record", "-i", 1, "-o", "run.heaptap", "--", *command)
        pid, self.start, self.size = self.recorder.stdout.readline().split()
        self.map = Path(f"/tmp/perf-{pid}.map")

    def line(self, name):
        return f"{self.start} {self.size} {name}\n"

    def finish(self):
        """Returns the generated frame, as the recording has it."""
        result = finish(self.recorder)
        self.map.unlink(missing_ok=True)
        assert result.returncode == 0, result.stderr
        return leak_frames(samples())[0]


def samples():
    heaptap("report", "run.heaptap", "-o", "run.pb.gz")
    return pprof.read(Path("run.pb.gz"))


def recorded_text():
    return heaptap("report", "run.heaptap", "--format", "folded", "-o", "-", status=None).stdout


def test_a_line_that_comes_after_the_sample_was_written_names_it(program):
    runtime = Runtime(program, LEAK, "map")
    wait_until(lambda: "[jit]+0x" in recorded_text())
    runtime.map.write_text(runtime.line("JS:*fill /app/cache.js:12:7"))

    assert runtime.finish() == ("fill", "/app/cache.js", 12)


def test_a_jvm_may_write_its_map_only_at_exit(program):
    flags = ["-shared", "-fPIC", "-Dmain=run_jvm", "-Wl,-soname,libjvm.so"]
    library = compile_program("generates_code.c", *flags, output="libjvm.so")
    Path("java.c").write_text("int run_jvm(int, char **);\n"
                              "int main(int argc, char **argv) { return run_jvm(argc, argv); }\n")
    runtime = Runtime(compile_program(Path("java.c"), library, "-Wl,-rpath,$ORIGIN"), LEAK)
    wait_until(lambda: "[jit]+0x" in recorded_text())
    runtime.map.write_text(f"0x{runtime.start:0>16} 0x{runtime.size:0>16} void a.Cache.fill(int)\n")

    assert runtime.finish().function == "a.Cache.fill"


def make_stale(path):
    os.utime(path, (0, 0))


def give_away(path):
    os.chown(path, 54321, 54321)


def make_link(path):
    Path("real.map").write_bytes(path.read_bytes())
    path.unlink()
    path.symlink_to(Path("real.map").resolve())


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "spoil", [make_stale, pytest.param(give_away, marks=root_only), make_link, make_fifo]
)
def test_a_map_that_may_not_be_the_process_s_own_is_not_read(program, spoil):
    runtime = Runtime(program, LEAK, "map")
    other = runtime.map.with_suffix(".new")
    other.write_text(runtime.line("impostor"))
    spoil(other)
    other.rename(runtime.map)

    assert "0x" in runtime.finish().function
    assert "frames in generated code have no names" in heaptap("report", "run.heaptap").stdout


@root_only
def test_processes_with_one_pid_and_one_address_each_have_their_own_map(program):
    unshare = [tool("unshare"), "--mount", "--propagation=private", "--pid", "--fork"]
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("it needs namespaces")

    sizes = {10001: "first", 10002: "second"}
    script = "; ".join(shlex.join([*unshare, str(program), str(size), "map", name])
                       for size, name in sizes.items())
    heaptap("record", "-i", 1, "-o", "run.heaptap", "--", "sh", "-c", script)

    assert {sample.values["inuse_space"]: sample.functions[0] for sample in samples()
            if sample.values["inuse_space"] in sizes} == sizes

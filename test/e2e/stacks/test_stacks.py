"""Stacks of every shape are whole, or are marked as cut."""

import glob
import platform
import re
import struct
from pathlib import Path

import pytest

from harness import ROOT, compile_program, program_source, record, run, tool
from shims import heaptap_with_shim

WORKLOADS = ROOT / "test/bench/workloads"
BLOCKS_PER_CALL = 2
JUNK_VALUES = 9
DEFAULT_DEPTH = 512
SPARE_STACK = 2048

BUILDS = {
    "gcc": ["gcc", "-fomit-frame-pointer"],
    "gcc-frame-pointers": ["gcc", "-fno-omit-frame-pointer"],
    "clang": ["clang", "-fomit-frame-pointer"],
}

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it uses x86-64 code")


@pytest.fixture(scope="module", params=BUILDS)
def program(request, tmp_path_factory):
    compiler, flag = BUILDS[request.param]
    output = tmp_path_factory.mktemp("stacks") / "stacks"
    return compile_program("stacks.c", flag, "-Wl,-z,now", compiler=compiler, output=output)


def leaf_samples(program, *arguments, options=()):
    profile = record(program, *arguments, options=options)
    assert "lost" not in profile.stderr
    return [sample for sample in profile.samples if sample.functions[0] == "leaf"]


def own_functions(sample):
    """Those that are written in C: a compiler may or may not give assembly a line."""
    return [
        frame.function for frame in sample.frames
        if frame.file.endswith("stacks.c") and frame.function != "described_trampoline"
    ]


def is_cut(sample):
    return sample.functions[-1].startswith("[")


def calls(samples):
    return sum(sample.values["alloc_objects"] for sample in samples) / BLOCKS_PER_CALL


@pytest.mark.parametrize("arguments, callers, count", [
    ("plain", "plain main", 1),
    ("realigned 100", "aligned realigned main", 1),
    ("huge", "huge main", 1),
    ("growing", "growing main", 5),
    ("signals", "inner_handler outer_handler signals main", 1),
    ("alternate", "inner_handler outer_handler signals alternate main", 1),
    ("fibers", "plain fiber_body", 4),
    (f"small_thread {SPARE_STACK}", "thread_body", 1),
    pytest.param("generated", "plain generated main", 1, marks=x86_only),
    pytest.param("described_junk", "plain with_junk described_junk main", JUNK_VALUES,
                 marks=x86_only),
])
def test_a_stack_is_whole(program, arguments, callers, count):
    samples = leaf_samples(program, *arguments.split())
    assert calls(samples) == count
    for sample in samples:
        assert own_functions(sample) == ["leaf", *callers.split()]
        assert not is_cut(sample), sample.functions


@x86_only
def test_a_stack_is_whole_whichever_instruction_a_signal_interrupts(program):
    samples = leaf_samples(program, "single_steps")
    assert not any(map(is_cut, samples))
    assert {" ".join(own_functions(sample)) for sample in samples} == {
        f"leaf step_handler {interrupted}single_steps main"
        for interrupted in ("", "stepped_outer ", "stepped_inner stepped_outer ")
    }


@x86_only
def test_generated_code_with_junk_in_rbp_cuts_the_stack_and_invents_no_caller(program):
    samples = leaf_samples(program, "generated_junk")
    assert calls(samples) == JUNK_VALUES
    for sample in samples:
        assert sample.functions[:2] == ["leaf", "plain"]
        assert len(sample.frames) == 4 and is_cut(sample), sample.functions


@pytest.mark.parametrize("depth", [1, DEFAULT_DEPTH, 4096])
def test_deep_recursion_keeps_the_innermost_frames_and_is_marked(program, depth):
    options = [] if depth == DEFAULT_DEPTH else ["--depth", depth]
    samples = leaf_samples(program, "deep", 100_000, options=options)
    assert calls(samples) == 1
    for sample in samples:
        assert sample.functions[:-1] == ["leaf"] + ["recurse"] * (depth - 1)
        assert is_cut(sample)


def test_a_stack_is_marked_only_if_a_frame_is_missing(program):
    whole = leaf_samples(program, "deep", 20)[0].functions
    assert leaf_samples(program, "deep", 20, options=["--depth", len(whole)])[0].functions == whole
    assert is_cut(leaf_samples(program, "deep", 20, options=["--depth", len(whole) - 1])[0])


class Oracle:
    """Profiles commands with the shim that repeats each walk with libunwind alone."""

    def __init__(self):
        self.heaptap = heaptap_with_shim("oracle")
        self.counts = Path("counts").resolve()

    def assert_walks_agree(self, *command, interval=1, stdin="", least=BLOCKS_PER_CALL):
        self.counts.write_bytes(bytes(32))
        result = run(
            self.heaptap, "record", "-i", interval, "--seed", 1, "-o", "out.pb.gz", "--", *command,
            stdin=stdin, env={"ORACLE_COUNTS": self.counts, "PYTHONMALLOC": "malloc"},
        )
        equal, unequal, handed_over, self.reused = struct.unpack("4Q", self.counts.read_bytes())
        print(f"{command}: {equal} equal, {unequal} unequal, {handed_over} left to libunwind")
        assert unequal == 0, result.stderr
        assert equal - handed_over >= least


@pytest.mark.parametrize("arguments", [
    "plain", "realigned 100", "huge", "deep 100", "deep 1000", "signals", "alternate", "fibers",
    "small_thread 4096",
    *(pytest.param(kind, marks=x86_only)
      for kind in ("generated", "generated_junk", "described_junk", "single_steps")),
])
def test_the_cached_walk_equals_libunwinds(program, arguments):
    Oracle().assert_walks_agree(program, *arguments.split())


@pytest.mark.parametrize("compiler, flag", BUILDS.values(), ids=BUILDS)
def test_a_walk_reuses_only_what_is_still_true_of_the_last(compiler, flag):
    oracle = Oracle()
    oracle.assert_walks_agree(compile_program("trails.c", flag, compiler=compiler), least=20_000)
    assert oracle.reused > 10_000 or platform.machine() != "x86_64"


def test_the_cached_walk_equals_libunwinds_in_sqlite():
    script = (WORKLOADS / "index.sql").read_text().replace("300000", "2000")
    Oracle().assert_walks_agree(tool("sqlite3"), ":memory:", stdin=script, least=1000)


def test_the_cached_walk_equals_libunwinds_in_python():
    script = "import ctypes, decimal, json; ctypes.CDLL(None).strdup(b'through libffi')"
    python = tool("/usr/bin/python3", "python3")
    Oracle().assert_walks_agree(python, "-c", script, interval=1024, least=1000)


def test_the_cached_walk_equals_libunwinds_in_the_compiler():
    Path("small.cc").write_text("#include <vector>\nstd::vector<int> numbers(3);\n")
    Oracle().assert_walks_agree(tool("g++"), "-O2", "-c", "small.cc", interval=4096, least=1000)


@x86_only
def test_a_stack_goes_on_from_c_into_go_and_ends_with_the_goroutine():
    sources = map(program_source, ["through_cgo.go", "through_cgo_callback.go"])
    go = tool("go", *glob.glob("/usr/lib/go-*/bin/go"))
    run(go, "build", "-o", "cgo", *sources, env={"GOCACHE": Path.cwd() / "cache", "CGO_ENABLED": 1})
    stacks = {sample.values["inuse_space"]: sample.functions for sample in record("./cgo").samples}

    for size, callers in [
        (10001, ["main.plain", "main.main"]),
        (10002, ["main.largeFrame", "main.main"]),
        (10003, ["main.movedStack", "main.worker"]),
    ]:
        assert [name for name in stacks[size] if re.fullmatch(r"main\.[a-zA-Z]+", name)] == callers
        assert stacks[size][-1].startswith("runtime.goexit")
    Oracle().assert_walks_agree("./cgo", least=3)


@x86_only
def test_a_goroutine_that_makes_no_sense_cuts_the_stack():
    program = compile_program("go_switch.c")
    stacks = {sample.values["inuse_space"]: sample for sample in leaf_samples(program)}

    assert list(stacks[1000].functions) == ["leaf", "switch_from_go", "go_caller", "go_start"]
    assert list(stacks[5].functions) == ["leaf", "switch_from_go", "[cut: no unwind data]"]
    Oracle().assert_walks_agree(program, least=6)

"""Reports open with the lines of the user's own code that matter."""

import json
import os
import pty
import re
import subprocess
import termios
from pathlib import Path

import pytest

from harness import BUILD, HEAPTAP, compile_program, heaptap, program_source, run, tool
from pythons import line_of, write_script

ROW = re.compile(r"^ +[\d.]+% .*", re.M)


@pytest.fixture(scope="module")
def layered(tmp_path_factory):
    return compile_program("layered.cc", output=str(tmp_path_factory.mktemp("built") / "layered"))


def record(*command, options=("-i", "1K")):
    return heaptap("record", "--seed", 1, *options, "-o", "run.heaptap", "--", *command).stderr


def report(*options):
    return heaptap("report", "run.heaptap", *options).stdout


def source_line(name, text):
    lines = program_source(name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_site_is_the_users_line_with_the_library_beside_it(layered):
    summary = record(layered, "containers")
    row = ROW.search(report())[0]
    assert row.endswith(
        f"load_users  layered.cc:{source_line('layered.cc', 'names[i]')} via libstdc++ ← main")
    assert row in summary
    assert "load_users" not in ROW.search(report("--all-frames"))[0].partition("←")[0]

    stacks = report("--format", "folded")
    assert re.search(r"load_users[^;]*;std::", stacks), "files for programs keep their frames"
    gate = heaptap("check", "run.heaptap", "--max-peak", "100K", status=1).stdout
    assert "load_users" in ROW.search(gate)[0]


def test_the_standard_library_is_known_without_debug_information():
    record(compile_program("layered.cc", "-O0", "-g0"), "containers")
    assert "load_users" in ROW.search(report())[0].partition("←")[0]


def test_a_javascript_site_is_the_users_function():
    Path("app.js").write_text("""const kept = [];
        function fill() { kept.push(Buffer.alloc(100000, 1)); }
        for (let i = 0; i < 200; i++) fill();
        console.log(process.pid);""")
    result = heaptap("record", "-o", "run.heaptap", "--", tool("node"), "--perf-basic-prof",
                     "--interpreted-frames-native-stack", "app.js")
    Path(f"/tmp/perf-{int(result.stdout)}.map").unlink()
    assert "fill  app.js:2 via node" in ROW.search(report())[0]


def test_a_rust_site_is_the_users_line():
    Path("users.rs").write_text("""#[inline(never)]
        fn load_users() -> Vec<u64> { (0..500000).collect() }
        fn main() { std::hint::black_box(load_users()); }""")
    run(tool("rustc"), "-O", "-g", "users.rs")
    record("./users")
    assert "users::load_users  users.rs:2 via std ← users::main" in ROW.search(report())[0]


def test_a_wrapper_that_all_passes_through_gives_way_to_its_callers(layered):
    record(layered, "wrapper", options=("-i", 1, "--no-leaks"))
    rows = ROW.findall(report())
    assert [row.split()[1:3] for row in rows] == [["3.81", "MiB"], ["2.86", "MiB"], ["1.91", "MiB"]]
    assert all(re.search(r"fill  layered.cc:\d+ via \S* ?\S*grab ← main", row) for row in rows)
    assert "grab  layered.cc" in ROW.search(report("--all-frames"))[0]
    assert ROW.search(report("--focus", "4000000"))[0].endswith(rows[0][36:])


def test_one_leak_in_three_workers_is_one_row(layered):
    record(layered, "workers")
    text = report()
    (rate,) = re.findall(r"\+([\d.]+) (?:M|K)iB/s .*forget_request", text)
    assert "in 3 processes" in text
    assert "forget_request" in "".join(text.splitlines()[:10])


def test_the_demo_names_its_leak_at_once_and_fits_on_two_screens():
    record(BUILD / "docs/examples/toy_server", options=())
    lines = report().splitlines()
    assert re.search(r"Never freed.*\n.* reserve_items  toy_server.c:\d+", "\n".join(lines[:10]))
    assert len(lines) <= 48

    # Each answer gives a command that works, and that shows the same site.
    command = re.search(r"Never freed.*\(more: heaptap (.*)\)", "\n".join(lines))[1]
    assert "reserve_items" in ROW.search(heaptap(*command.split()).stdout)[0]


def test_only_a_terminal_cuts_a_name_and_then_its_end_is_kept():
    name = "a_function_with_a_name_that_goes_on_" * 4 + "and_ends_here"
    Path("long.c").write_text(
        f"void *malloc(unsigned long), *volatile kept; void {name}(void) {{ kept = malloc(9); }}"
        f"int main(void) {{ {name}(); }}")
    record(compile_program(Path("long.c"), "-O0"), options=("-i", 1))
    assert name in ROW.search(report())[0]

    screen, line = pty.openpty()
    termios.tcsetwinsize(line, (50, 90))
    subprocess.run([HEAPTAP, "report", "--metric", "peak"], stdout=line, check=True,
                   env={**os.environ, "NO_COLOR": "1"})
    row = ROW.search(os.read(screen, 1 << 16).decode().replace("\r", ""))[0]
    assert re.search(r"…\w+and_ends_here  long.c:1", row) and len(row) <= 90


PYTHON_SCRIPT = """
    import json, os
    import numpy
    def parse():
        return json.loads("[" + "[0.5, 1.5]," * 20000 + "0]")
    def small():
        return [(number, number) for number in range(1000, 51000)]
    def large():
        return bytearray(5_000_000)
    def array():
        return numpy.ones(500_000)
    kept = parse(), small(), large(), array()
    os._exit(0)
"""


def live_bytes(heap, function):
    document = json.loads(report("--format", "json", "--heap", heap, "--focus", f"^{function}$"))
    return document["heaps"][0]["live"]["bytes"]


@pytest.mark.parametrize("allocator", ["pymalloc", "malloc"])
def test_python_has_one_total_in_which_nothing_counts_twice(allocator, monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", allocator)
    record("/usr/bin/python3", write_script(PYTHON_SCRIPT), options=("--python", "-i", "4K"))
    for function, heap in ("small", "python"), ("large", "python"), ("array", "python.numpy"):
        assert live_bytes("python.total", function) == pytest.approx(
            live_bytes(heap, function), rel=0.15)
    assert live_bytes("libc.malloc", "large") == pytest.approx(5_000_000, rel=0.01)

    text = report()
    assert len(re.findall(r"^  peak ", text, re.M)) == 1 and "numpy's arrays" in text
    assert f"parse  script.py:{line_of('json.loads')} via json" in report("--metric", "peak")
    assert "python.total" not in report("--format", "folded") + report("--format", "json")
    assert re.findall(r">([\w.]+): [\d.]+ MiB", report("--format", "svg")) == ["python.total"]
    change = heaptap("diff", "run.heaptap@0s", "run.heaptap@end").stdout
    assert re.findall(r"^([\w.]+)  sampled", change, re.M) == ["python.total"]


def test_findings_from_one_line_are_one():
    Path("leaky.c").write_text("""#include <heaptap/heaptap.h>
        int main(void) {
            uint32_t heap = heaptap_register_exact(AHeapInfo_create("pool"));
            heaptap_configure(heap, &(struct heaptap_options){.depth = 4});
            for (uint64_t id = 1; id <= 30; id++)
                AHeapProfile_reportAllocation(heap, 0xa0 * id, id);
            AHeapProfile_reportAllocation(heap, 1, 8);
            heaptap_check_leaks(heap);
        }""")
    record(compile_program(Path("leaky.c"), "-O0", libheaptap=True))
    findings = re.findall(r"finding: (.*)", report())
    assert len(findings) == 2 and sum("and 29 more like it" in each for each in findings) == 1


def test_the_hint_for_an_unknown_snapshot_starts_with_the_users_names():
    Path("named.c").write_text("""#include <heaptap/heaptap.h>
        int main(void) {
            uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("pool"));
            heaptap_snapshot("warm");
            for (uint64_t id = 10; id < 24; id++)
                AHeapProfile_reportAllocation(heap, id, 1 << id);
        }""")
    record(compile_program(Path("named.c"), libheaptap=True),
           options=("-i", 1, "--dump-above", "1K"))
    assert "try @warm, @above-" in heaptap("report", "run.heaptap@cold", status=2).stderr

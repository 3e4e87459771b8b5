"""The checker with OFED's signatures."""

import re
from collections import Counter

import pytest

from harness import heaptap, run, tool
from memtrack import program_fixture

program = program_fixture("memtrack_checker.c")

OVERLAP = (
    "memtrack.vmalloc: overlapping allocation of 0x101f (16 bytes) at driver.c:3; "
    "0x1010 (16 bytes) is live, and was allocated at driver.c:2"
)
FINDINGS = {
    "clean": [],
    "overlaps": [],
    "configured": [OVERLAP],
    "duplicate": [
        "memtrack.kmalloc: duplicate allocation of 0x1000 (32 bytes) at driver.c:2; "
        "0x1000 (16 bytes) is live, and was allocated at driver.c:1",
    ],
    "bad_frees": [
        "memtrack.kmalloc: free of unknown block 0x2000 at driver.c:2",
        "memtrack.vmalloc: wrong-heap free of 0x1000 at driver.c:3; "
        "it was allocated in memtrack.kmalloc at driver.c:1",
        "memtrack.kmalloc: double free of 0x1000 at driver.c:5; it was first freed at driver.c:4",
    ],
    "invalid": [
        "memtrack: invalid memory type 3 for 0x1000 at driver.c:1",
        "memtrack: invalid memory type -1 for 0x1000 at driver.c:2",
    ],
    "overflow": ["memtrack.kmalloc: too many live bytes to record 0x10 (1 bytes) at driver.c:2"],
    "leaks": [
        "memtrack.kmalloc: leak of 0x1000 (16 bytes) allocated at driver.c:1",
        "memtrack.kmalloc: 1 block leaked",
        "memtrack.kmem_obj: leak of 0x2000 (32 bytes) allocated at driver.c:2",
        "memtrack.kmem_obj: 1 block leaked",
    ],
}


def check(program, *arguments, **variables):
    """Returns what it printed before it was done, and the lines of its findings."""
    env = {f"HEAPTAP_MEMTRACK_{name}": value for name, value in variables.items()}
    result = run(program, *arguments, env=env)
    lines = [line.removeprefix("heaptap: ") for line in result.stderr.splitlines()]
    return result.stdout.removesuffix("done\n"), lines


@pytest.mark.parametrize("scenario", FINDINGS)
def test_each_finding_names_its_sites_and_the_program_goes_on(program, scenario):
    assert check(program, scenario)[1] == FINDINGS[scenario]


def test_leaks_that_the_program_listed_are_not_listed_again(program):
    assert check(program, "leaks", "early")[1] == FINDINGS["leaks"]


def test_with_no_file_the_site_is_the_call(program):
    offset = re.search(r"at memtrack_checker\+(0x\w+)$", check(program, "no_file")[1][0])[1]
    assert run(tool("addr2line"), "-fe", program, offset).stdout.startswith("no_file\n")


def test_masks_choose_the_tracked_and_the_strict_types(program):
    assert check(program, "overlaps", TRACKED="0x3", STRICT=6) == ("48 48 0 ", [OVERLAP])
    assert check(program, "configured", TRACKED=5)[0] == "0 48 0 "


@pytest.mark.parametrize("name, value", [("TRACKED", 8), ("STRICT", "all"), ("SEED", -1)])
def test_a_bad_value_gets_one_line_and_is_ignored(program, name, value):
    printed, [line] = check(program, "overlaps", **{name: value})
    assert printed == "48 48 48 "
    assert line.startswith(f"ignoring HEAPTAP_MEMTRACK_{name}: '{value}' is not a number from 0")


def test_one_call_in_n_fails_in_an_order_that_the_seed_decides(program):
    failures = check(program, "injection", FAIL_ONE_IN=10, SEED=5)[0]
    assert failures.count("X") == pytest.approx(400, abs=95)  # five standard deviations
    assert check(program, "injection", "by the API")[0] == failures
    assert check(program, "injection", FAIL_ONE_IN=10, SEED=6)[0] != failures
    assert "X" not in check(program, "injection")[0]


def test_running_out_of_memory_is_a_finding(program):
    [line] = check(program, "out_of_memory")[1]
    assert line.startswith("memtrack.kmalloc: no memory to record 0x")


@pytest.mark.parametrize("scenario", ["clean", "bad_frees", "invalid", "leaks"])
def test_findings_show_in_the_report_and_fail_the_gate(program, scenario):
    heaptap("record", "-o", "run.heaptap", "--", program, scenario)
    heaptap("check", "run.heaptap", status=1 if FINDINGS[scenario] else 0)
    report = " ".join(heaptap("report", "run.heaptap").stdout.split())
    for line in FINDINGS[scenario]:
        assert line.endswith("leaked") or line.split(": ", 1)[1] in report


def test_the_leak_list_agrees_with_valgrinds(program):
    valgrind = [tool("valgrind"), "--leak-check=full", "--show-leak-kinds=all"]
    log = run(*valgrind, program, "real_blocks").stderr
    ours, theirs = Counter(), Counter()
    for size, line in re.findall(r"leak of \w+ \((\d+) bytes\) allocated at .*:(\d+)", log):
        ours.update({(line, "bytes"): int(size), (line, "blocks"): 1})
    record = r"([\d,]+) bytes in (\d+) blocks are .*\n.*: malloc .*\n.*: real_blocks \(.*:(\d+)\)"
    for size, blocks, line in re.findall(record, log):
        theirs.update({(line, "bytes"): int(size.replace(",", "")), (line, "blocks"): int(blocks)})

    assert ours == theirs
    assert [ours[key] for key in sorted(ours) if "blocks" in key] == [30 // 3, 30 // 4, 30 // 5]

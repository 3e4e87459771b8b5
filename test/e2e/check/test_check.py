"""`heaptap check`. gated.c has a peak of 1,000,000 bytes, and leaks what it is told to."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import ROOT, compile_program, heaptap, run, tool

SAMPLE = ROOT / "test/data/version1.heaptap"
GO_PROFILE = ROOT / "test/data/go_heap.pb.gz"
PASS, FAIL, NO_VERDICT = 0, 1, 2


def record(*arguments, output="run", interval=1):
    program = Path("gated").resolve() if Path("gated").exists() else compile_program("gated.c")
    heaptap(
        "record", "-i", interval, "--seed", 1, "-o", output, "--format", "heaptap",
        "--", program, *arguments, status=None,
    )


def check(arguments, status):
    return heaptap("check", *arguments.split(), status=status).stdout


def checks(arguments, status):
    return json.loads(check(f"{arguments} --json", status))["checks"]


def test_an_exact_figure_passes_at_its_limit_and_fails_a_byte_under():
    record(4242)
    for option, figure in ("peak", 1_000_000), ("leaked", 4242):
        check(f"run --max-{option} {figure}", PASS)
        assert "1 B over the limit" in check(f"run --max-{option} {figure - 1}", FAIL)
    check("run --max-allocated 1004242 --focus spike|leaky", PASS)
    check("run --max-allocated 1004241 --focus spike|leaky", FAIL)


def test_a_failure_names_the_sites_that_count():
    record(4242)
    text = check("run --max-leaked 0", FAIL)
    assert re.search(r"4.14 KiB exact +leaky +gated.c:\d+\n +← main", text)
    peak, leaked = checks("run --max-peak 1k --max-leaked 0", FAIL)
    assert [(site["bytes"], site["stack"][0]["function"]) for site in leaked["sites"]] == [
        (4242, "leaky")
    ]
    assert peak["sites"][0]["stack"][0]["function"] == "spike"


def test_limits_apply_to_each_process_and_not_to_their_sum():
    record(100, "twins")
    assert len({row["pid"] for row in checks("run --max-leaked 100 --max-peak 1000000", PASS)}) == 2


def library_without_debug_names():
    """A folder with a copy of libc that no debug file matches."""
    libc = run(tool("cc"), "-print-file-name=libc.so.6").stdout.strip()
    Path("bare").mkdir()
    run(tool("objcopy"), "-R", ".gnu_debuglink", libc, "bare/libc.so.6")
    build_id = re.search(r"Build ID: (\w+)", run(tool("readelf"), "-n", libc).stdout)[1]
    copy = Path("bare/libc.so.6")
    old_id = bytes.fromhex(build_id)
    copy.write_bytes(copy.read_bytes().replace(old_id, old_id[::-1]))
    return copy.parent.resolve()


@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize(
    "source, flags, arguments",
    [
        ("gated.c", [], [0]),
        ("gated_clean.cc", [], []),
        ("gated_clean.cc", ["-static-libstdc++"], []),
    ],
)
def test_a_clean_program_that_prints_has_leaked_nothing(source, flags, arguments, is_bare):
    if is_bare:
        flags = [*flags, f"-Wl,-rpath,{library_without_debug_names()}"]
    heaptap("record", "-i", 1, "-o", "a.heaptap", "--", compile_program(source, *flags), *arguments)

    check("a.heaptap --max-leaked 0 --max-live-at-exit 0", PASS)
    counted = check("a.heaptap --max-live-at-exit 0 --count-runtime --top 99 --json", FAIL)
    assert not is_bare or ("bare/libc.so.6" in counted and "filedoalloc.c" not in counted)


def test_what_libc_allocates_for_the_program_is_still_live_at_exit():
    heaptap("record", "-i", 1, "-o", "a.heaptap", "--", compile_program("gated_clean.cc"), "open")
    (leaked,) = checks("a.heaptap --max-live-at-exit 0", FAIL)
    assert [site["blocks"] for site in leaked["sites"]] == [1]


def test_a_sampled_figure_gets_a_verdict_only_clear_of_the_limit():
    record(0, interval=4096)
    check("run --max-allocated 2M --max-peak 2M --max-leaked 1M", PASS)
    check("run --max-allocated 500k", FAIL)
    check("run --max-peak 500k", FAIL)
    for limit in "--max-allocated 1000000", "--max-peak 1000000", "--max-leaked 0":
        assert "-i 1" in check(f"run {limit}", NO_VERDICT)


def test_the_luckiest_of_many_sampled_peaks_is_no_failure():
    """The heap holds 64 KiB a thousand times, and the highest of those estimates is far above."""
    Path("steady.c").write_text("""
        #include <stdlib.h>
        void *volatile blocks[1024];
        int main(void) {
            for (int round = 0; round < 1000; round++) {
                for (int i = 0; i < 1024; i++) blocks[i] = malloc(64);
                for (int i = 0; i < 1024; i++) free(blocks[i]);
            }
        }
    """)
    program = compile_program(Path("steady.c").resolve())
    heaptap("record", "-i", 4096, "--seed", 1, "-o", "a.heaptap", "--", program)
    (peak,) = checks("a.heaptap --max-peak 64k", NO_VERDICT)
    assert peak["measured"]["bytes"] < 1.5 * 65536 < peak["measured"]["high"]


def test_a_program_that_ran_another_has_not_leaked():
    record(4242, "exec")
    rows = {row["process"]: row["verdict"] for row in checks("run --max-leaked 0", PASS)}
    assert rows == {"gated": "skipped", "true": "pass"}


def test_a_killed_or_running_process_gets_no_verdict_on_leaks():
    record(4242, "kill")
    assert "a signal killed it" in check("run --max-live-at-exit 0", NO_VERDICT)
    check("run --max-peak 1M", PASS)

    script = "mkfifo up never; (echo >up; read line <never) >/dev/null 2>&1 & read line <up"
    heaptap("record", "-i", 1, "-o", "left.heaptap", "--", "sh", "-c", script)
    assert "still running" in check("left.heaptap --max-leaked 1G", NO_VERDICT)


def test_losses_and_cut_files_get_no_verdict():
    assert "lost 2 samples" in check(f"{SAMPLE} --max-peak 1G", NO_VERDICT)
    check(f"{SAMPLE} --max-peak 1G --pid 4211", PASS)

    record(0)
    Path("cut").write_bytes(Path("run").read_bytes()[:-5])
    assert "cut short" in check("cut --max-peak 1G", NO_VERDICT)
    assert "incomplete" in check("cut --write-baseline base.json", NO_VERDICT)
    assert not Path("base.json").exists()


def test_a_filter_that_matches_nothing_cannot_pass():
    record(0)
    assert "'poool'" in check("run --max-peak 1G --heap libc.* --heap poool", NO_VERDICT)
    assert "no allocation passes" in check("run --max-peak 1G --tag absent", NO_VERDICT)


def test_findings_fail_with_or_without_limits():
    program = compile_program("exported.c", libheaptap=True)
    heaptap("record", "-o", "good.heaptap", "--", program, "pool")
    heaptap("record", "-o", "bad.heaptap", "--", program, "pool", "misuse")
    check("good.heaptap", PASS)
    assert re.search(r"^FAIL +pool: .*exported.c:", check("bad.heaptap", FAIL), re.M)
    assert len(json.loads(check("bad.heaptap --max-peak 1G --json", FAIL))["findings"]) == 1


@pytest.mark.parametrize("baseline", ["old", "old.json"])
def test_a_rise_is_measured_from_the_baseline(baseline):
    record(1000, output="old")
    check("old --write-baseline old.json", PASS)
    (entry,) = json.loads(Path("old.json").read_text())["heaps"]
    assert (entry["process"], entry["peak"], entry["leaked"]) == ("gated", 1_000_000, 1000)

    record(1050)
    for limit, status in ("+5%", PASS), ("+4.9%", FAIL), ("+50", PASS), ("+49", FAIL):
        check(f"run --baseline {baseline} --max-leaked {limit} --max-peak +0%", status)


def test_a_failing_run_does_not_become_the_baseline():
    record(1000)
    check("run --max-leaked 0 --write-baseline base.json", FAIL)
    assert not Path("base.json").exists()


def test_a_sampled_baseline_brings_its_own_error():
    record(0, output="old", interval=4096)
    check("old --write-baseline old.json", PASS)
    record(0)
    check("run --baseline old.json --max-allocated +0%", NO_VERDICT)
    check("run --baseline old.json --max-allocated +50%", PASS)


def test_a_heap_that_the_baseline_lacks_gets_no_verdict():
    record(0)
    check(f"{GO_PROFILE} --write-baseline go.json", PASS)
    assert "no such figure" in check("run --baseline go.json --max-peak +5%", NO_VERDICT)


@pytest.mark.parametrize(
    "text, status",
    [
        (b"leak:leaky", PASS),
        (b"\xef\xbb\xbf# known\r\n\r\n  leak : eak  # why\r\n", PASS),
        ("leak:absent\rLeak:\u00a0^l*y$\r".encode("utf-16"), PASS),
        (b"leak:gated.c\n", PASS),
        (b"leak:/gated$\n", PASS),
        (b"leak:^eaky\nleak:leak$\nleak:l?aky\nleak:[l]eaky\n# leak:leaky\n", FAIL),
        (b"", FAIL),
    ],
)
def test_suppressions_are_read_as_people_save_them(text, status):
    record(4242)
    Path("known").write_bytes(text)
    (leaked,) = checks("run --max-leaked 0 --suppressions known", status)
    assert leaked["suppressed_bytes"] == (4242 if status == PASS else 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "latin-1"])
def test_a_baseline_is_utf8_or_marked_utf16(encoding):
    record(0)
    entry = '{"heap": "libc.malloc", "process": "caf\u00e9", "peak": 1000000}'
    Path("old.json").write_text(f"{HEADING}\r\n[{entry}]}}", encoding)
    if encoding in ("utf-8-sig", "utf-16"):
        check("run --baseline old.json --max-peak +0", PASS)
    else:
        result = heaptap("check", "run", "--baseline", "old.json", "--max-peak", "+0", status=2)
        assert "old.json" in result.stderr and "save it as UTF-8" in result.stderr


def test_a_go_profile_is_judged_on_what_it_has():
    check(f"{GO_PROFILE} --focus main.fill --max-allocated {300 * 4096}", PASS)
    assert "main.fill" in check(f"{GO_PROFILE} --max-allocated 1M", FAIL)
    assert "no such figure" in check(f"{GO_PROFILE} --max-peak 1G", NO_VERDICT)
    assert "had ended" in check(f"{GO_PROFILE} --max-leaked 1G", NO_VERDICT)


HEADING = '{"format": "heaptap-baseline", "version": 1, "heaps": '


@pytest.mark.parametrize(
    "arguments, text, words",
    [
        ("", "", "name the profile"),
        ("given", "", "given is empty"),
        ("sample --max-peak 5%", "", "a rise such as +5%"),
        ("sample --max-peak +-5%", "", "is not a limit"),
        ("sample --max-peak +5%", "", "needs --baseline"),
        ("sample --max-peak 1M --baseline given", "", "a limit that is a rise"),
        ("sample --heap nothing", "", "no heap matches 'nothing'"),
        ("sample --write-baseline sample", "", "sample is the input"),
        ("sample --suppressions absent", "", "cannot read absent"),
        ("sample --suppressions sample", "", "this is not UTF-8 text; save the file as UTF-8"),
        ("sample --suppressions given", "leak:a\r\nrace:b", "given, line 2: 'race:b'"),
        ("sample --suppressions given", "leak: ", "given, line 1"),
        ("sample --max-peak +1 --baseline sample", "", "cannot use sample as a baseline"),
        ("sample --max-peak +1 --baseline given", "{\n\n,", "given, line 3"),
        ("sample --max-peak +1 --baseline given", "// mine\n{}", "given, line 1"),
        ("sample --max-peak +1 --baseline given", "{}", "given is not a baseline"),
        ("sample --max-peak +1 --baseline given", HEADING.replace("1", "3") + "[]}", "version 3"),
        (
            "sample --max-peak +1 --baseline given",
            HEADING + '[{"heap": "a", "process": "b", "peak": -1}]}',
            '"peak" in entry 1 is not a size',
        ),
    ],
)
def test_bad_input_gets_one_line(arguments, text, words):
    shutil.copy(SAMPLE, "sample")
    Path("given").write_text(text)
    result = heaptap("check", *arguments.split(), status=2)
    (line,) = result.stderr.splitlines()
    assert words in line and result.stdout == ""

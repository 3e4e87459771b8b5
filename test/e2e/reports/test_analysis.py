"""Leak suspects, churn, filters and `heaptap diff`. The programs list the figures to expect."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import pprof
from harness import HEAPTAP, ROOT, compile_program, heaptap, start, tool


def section(text, title):
    return re.search(rf"^ *{title}.*?\n(.*?)(\n\n|\Z)", text, re.S | re.M)[1]


def record_version(name, *flags, interval=1, arguments=()):
    program = compile_program("versions.c", *flags, output=name)
    heaptap("record", "-i", interval, "--seed", 1, "-o", f"{name}.heaptap", program, *arguments)
    return f"{name}.heaptap"


def stacks(*arguments):
    """What is live under each stack, from main() or the thread's function inwards."""
    lines = heaptap("report", "--format", "folded", "--metric", "live", *arguments).stdout
    found = re.findall(r";((?:main|steady)(?:;\w+)*) (\d+)$", lines, re.M)
    return {stack: int(amount) for stack, amount in found if "pthread_create" not in stack}


@pytest.mark.parametrize("interval", [1, 1024])
def test_a_leak_a_cache_and_churn_are_each_named_for_what_they_are(interval):
    heaptap("record", "-i", interval, "--seed", 1, "-o", "a.heaptap", compile_program("habits.c"))
    report = heaptap("report").stdout

    suspects = section(report, "Leak suspects")
    assert re.findall(r"← (\w+)", suspects) == ["forget_session", "main"]
    assert 128 < float(re.search(r"\+([\d.]+) KiB/s", suspects)[1]) < 512
    assert re.findall(r"%.* (\w+)  habits.c", section(report, "Churn")) == ["format_reply"]
    assert "fill_cache" in section(report, "At the peak")
    assert "fill_cache" in section(heaptap("report", "--metric", "peak").stdout, "Top stacks")
    assert re.search(r"footprint .* requested · .* resident", report)

    grew = section(heaptap("diff", "a.heaptap@1.5s", "a.heaptap@end").stdout, "Grew")
    assert re.search(r"^ +\+.* forget_session$", grew, re.M)
    assert "load_table" not in grew


def test_a_short_run_and_a_pprof_file_say_that_they_cannot_tell():
    sample = ROOT / "test/data/version1.heaptap"
    assert "too short to tell" in heaptap("report", f"{sample}@1s", "--top", 5).stdout
    report = heaptap("report", ROOT / "test/data/go_heap.pb.gz", "--top", 5).stdout
    assert "has no snapshots" in report and "has no lifetimes" in report


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--focus ^grow", {"main;growing;inlined_step": 10_000}),
        ("--focus inlined_|retired", {"main;growing;inlined_step": 10_000, "main;retired": 4000}),
        ("--focus versions.c$ --ignore ^main$", {"steady": 50_000}),
        ("--ignore steady --ignore retired", {"main;growing;inlined_step": 10_000}),
        ("--focus growing --hide inlined_step", {"main;growing": 10_000}),
        ("--focus growing --hide growing", {"main;inlined_step": 10_000}),
        ("--focus retired --hide retired", {"main": 4000}),
        ("--thread work*", {"steady": 50_000}),
        ("--tag absent", {}),
    ],
)
def test_a_filter_keeps_the_stacks_that_it_names(options, expected):
    assert stacks(record_version("old"), *options.split()) == expected


def test_filters_apply_to_every_format():
    heaptap(
        "flamegraph", record_version("old"), "--focus", "growing", "--hide", "inlined_step",
        "-o", "a.svg", "-o", "a.html", "-o", "a.txt", "-o", "a.pb.gz",
    )
    assert pprof.total(pprof.read(Path("a.pb.gz")), "growing", "inuse_space") == 10_000
    assert stacks("a.pb.gz") == {"main;growing": 10_000}
    for path in "a.svg", "a.html", "a.txt":
        text = Path(path).read_text()
        assert "filtered by --focus" in text and "retired" not in text


def test_stacks_with_every_frame_hidden_keep_their_bytes():
    options = ["--format", "folded", "--focus", "steady", "--hide", "."]
    assert heaptap("report", record_version("old"), *options).stdout == (
        "libc.malloc;[hidden] 50000\n"
    )


def test_fork_and_exec_make_one_process_which_pid_picks():
    recording = record_version("old", arguments=["again"])
    report = heaptap("report", recording).stdout
    assert " 2 processes " in report
    assert stacks(recording)["steady"] == 100_000
    assert stacks(recording, "--pid", re.search(r"pid (\d+)", report)[1])["steady"] == 50_000


def test_the_tree_indents_where_it_forks():
    tree = heaptap("report", record_version("old"), "--tree", "--focus", "growing|retired").stdout
    assert re.search(
        r"100.0% +13.7 KiB exact +main .*\n"
        r" +71.4% +9.77 KiB exact +├ growing .*\n"
        r" +71.4% +9.77 KiB exact +│ inlined_step .*\(inlined\)\n"
        r" +28.6% +3.91 KiB exact +└ retired ",
        tree,
    )


def test_a_diff_matches_across_a_rebuild():
    old, new = record_version("old"), record_version("new", "-DNEWER", "-O1")
    text = heaptap("diff", old, new, "-o", "-", "-o", "a.svg", "-o", "a.html").stdout
    assert "retired" in Path("a.html").read_text()

    row = r"([-+][\d.]+ KiB) .*→ \S+ \S+ +(\w+)"
    assert re.findall(row, section(text, "Grew")) == [
        ("+19.5 KiB", "inlined_step"), ("+6.84 KiB", "added"),
    ]
    assert re.findall(row, section(text, "Shrank")) == [("-3.91 KiB", "retired")]
    assert "~" not in text

    boxes = {
        box.findtext("{*}title").split("\n")[0]: bytes.fromhex(box.find("{*}rect").get("fill")[1:])
        for box in ElementTree.parse("a.svg").iterfind("{*}g")
    }
    redness = {name: colour[0] - colour[2] for name, colour in boxes.items()}
    assert redness["added"] > redness["growing"] > 20 > abs(redness["steady"])
    assert redness["retired"] < -20


def test_a_diff_reads_pprof_files_and_counts_blocks():
    heaptap("report", record_version("old"), "-o", "old.pb.gz")
    text = heaptap("diff", "old.pb.gz", record_version("new", "-DNEWER"), "--blocks").stdout
    assert "live blocks" in text and "sampling error unknown" in text
    assert re.search(r"\+20 +10 → 30 +inlined_step", text)


def test_a_change_that_sampling_could_explain_is_marked():
    old, new = record_version("old"), record_version("new", "-DNEWER", interval="16k")
    text = heaptap("diff", old, new).stdout
    assert re.search(r"^  ~ +-3.91 KiB ±48.0 KiB .* retired", text, re.M)
    assert "~ within the sampling error" in text


def test_slow_reading_shows_progress_on_a_terminal():
    os.mkfifo("slow")
    command = f"'{HEAPTAP}' report slow"
    terminal = start(tool("script"), "-qec", command, "/dev/null", env={"TERM": "xterm"})
    seen = ""
    while "reading slow… 1 s" not in seen:
        seen += (character := terminal.stdout.read(1))
        assert character, seen
    Path("slow").write_bytes((ROOT / "test/data/version1.heaptap").read_bytes())
    assert re.search(r"\x1b\[K.*At the peak", terminal.stdout.read(), re.S)


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("report sample --focus (", "--focus '(' is not a regular expression"),
        ("report sample --pid 999", "no process has pid 999"),
        ("report sample --pid me", "'me' is not a process id"),
        ("report sample --tag a -o part.heaptap", "a recording holds every heap"),
        ("diff sample", "name two profiles"),
        ("diff sample absent", "cannot open absent"),
        ("diff sample sample -o a.folded", "a diff is text, html or svg"),
        ("diff sample sample -o sample --format text", "sample is the input"),
        ("diff sample sample --heap nothing", "no heap matches 'nothing'"),
        ("diff sample@1s sample --metric peak", "sample@1s: a snapshot has no peak"),
    ],
)
def test_bad_input_gets_one_line(arguments, words):
    Path("sample").write_bytes((ROOT / "test/data/version1.heaptap").read_bytes())
    (line,) = heaptap(*arguments.split(), status=2).stderr.splitlines()
    assert words in line

"""`heaptap report` and `heaptap flamegraph`. programs/reported.c lists the figures to expect."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

import pprof
from harness import HEAPTAP, ROOT, compile_program, heaptap, run, tool, wait_until

# Its heap libc.malloc has snapshots at 1 s and 2 s; see test/unit/sample_profile.c.
SAMPLE = ROOT / "test/data/version1.heaptap"
HOSTILE = "</script><b>\"';\n\x1b[2J&" + os.fsdecode(b"\xff")


def record_reported(name="pool"):
    program = compile_program("reported.c", libheaptap=True)
    return heaptap(
        "record", "-i", 1, "--exclude-heap", "libc.malloc", "-o", "run.heaptap", "--", program, name
    )


def folded(*arguments):
    """The amount under each innermost function."""
    amounts = Counter()
    for line in heaptap("report", "--format", "folded", *arguments).stdout.splitlines():
        stack, amount = line.rsplit(" ", 1)
        amounts[stack.split(";")[-1]] += int(amount)
    return amounts


def svg_titles(path):
    return [title.text for title in ElementTree.parse(path).iterfind(".//{*}title")]


def test_each_metric_charges_the_functions_that_allocated():
    record_reported()
    assert folded("--heap", "pool") == {"keeper": 3000, "spike": 5000}
    assert folded("--heap", "pool", "--metric", "live") == {"keeper": 3000}
    assert folded("--heap", "pool", "run.heaptap@end") == {"keeper": 3000}
    assert folded("--metric", "allocated", "--blocks", "--alloc-fn", "wrap*") == {
        "keeper": 3, "spike": 1, "churner": 100, "main": 1,
    }


def test_the_closing_summary_gives_each_heap_its_own_figures():
    summary = record_reported().stderr
    pool, other = re.search(r"^pool (.*)^other (.*)", summary, re.S | re.M).groups()
    assert re.search(r"peak +7.81 KiB exact +4 blocks", pool)
    assert re.search(r"still live +2.93 KiB exact +3 blocks", pool)
    assert re.search(r"allocated +17.6 KiB exact +104 blocks", pool)
    assert re.search(r"62.5% +4.88 KiB exact +spike +reported.c:\d+ ← main +\[pool]", summary)
    assert re.search(r"peak +64 B exact +1 block", other)
    assert "\x1b" not in summary


@pytest.mark.parametrize(
    "metric, column",
    [("live", "inuse_space"), ("peak", "inuse_space"), ("allocated", "alloc_space")],
)
def test_pprof_reads_our_file_without_warning_and_agrees(metric, column):
    record_reported()
    heaptap("report", "--metric", metric, "-o", "run.pb.gz")
    installed = sorted(Path("/usr/lib").glob("go-*/pkg/tool/*/pprof"))
    command = installed[-1:] or [tool("go"), "tool", "pprof"]

    top = run(*command, "-top", "-unit=B", "-nodefraction=0", "run.pb.gz")
    assert top.stderr == ""
    assert f"Type: {column}" in top.stdout
    rows = re.findall(r"^ *([1-9]\d*)B +\S+% +\S+% +\S+ +\S+% +(\S+)", top.stdout, re.M)
    flat = {function: int(amount) for amount, function in rows}
    assert flat["keeper"] == 3000
    assert flat == folded("--metric", metric, "run.heaptap")
    assert flat == folded("--metric", metric, "run.pb.gz")


def test_a_pprof_file_holds_what_is_live_unless_asked_for_the_peak():
    record_reported()
    heaptap("report", "-o", "run.pb.gz")
    samples = pprof.read(Path("run.pb.gz"))
    assert pprof.total(samples, "spike", "inuse_space") == 0
    assert pprof.total(samples, "spike", "alloc_space") == 5000


def test_a_hostile_name_stays_text_in_every_format():
    summary = record_reported(HOSTILE).stderr
    heaptap("report", "-o", "a.txt", "-o", "a.folded", "-o", "a.svg")
    visible = "</script><b>\"';\\x0a\\x1b[2J&\\xff"

    assert visible in summary
    assert visible in Path("a.txt").read_text()
    assert Path("a.folded").read_text().startswith(visible.replace(";", ":") + ";")
    assert svg_titles("a.svg")[0].startswith(f"{visible}\n7.81 KiB exact")


def test_with_no_file_the_newest_recording_is_read():
    for name, seconds in ("a", 1), ("b", 3), ("c", 2):
        os.utime(shutil.copy(SAMPLE, f"{name}.heaptap"), (seconds, seconds))
    heaptap("flamegraph")
    assert [page.name for page in Path().glob("*.html")] == ["b.html"]


def test_a_moment_picks_the_nearest_snapshot_even_if_the_path_has_an_at_sign():
    shutil.copy(SAMPLE, "me@host.heaptap")
    assert "Live at 1.00 s" in heaptap("report", "me@host.heaptap@1200ms").stdout
    assert "live at 2.00 s" in heaptap("report", "me@host.heaptap@1.8s").stdout
    assert "live at 2.00 s (closing)" in heaptap("report", "me@host.heaptap@closing").stdout


def test_rows_beyond_top_are_summed():
    report = heaptap("report", SAMPLE, "--heap", "libc.*", "--top", 1).stdout
    assert len(re.findall(r"^ +6.2% +400 B .* 1 more$", report, re.M)) == 2
    assert "arena" not in report


def test_on_a_terminal_there_is_colour_and_a_desktop_gets_the_page():
    def on_terminal(arguments, **env):
        command = f"'{HEAPTAP}' {arguments} '{SAMPLE}'"
        return run(tool("script"), "-qec", command, "/dev/null", env=env).stdout

    assert "\x1b[1m" in on_terminal("report", TERM="xterm", NO_COLOR="")
    assert "\x1b" not in on_terminal("report", TERM="xterm", NO_COLOR="1")

    Path("xdg-open").write_text('#!/bin/sh\necho "$1" > opening && mv opening opened\n')
    Path("xdg-open").chmod(0o755)
    on_terminal("flamegraph", DISPLAY=":99", PATH=f"{Path.cwd()}:{os.environ['PATH']}")
    wait_until(Path("opened").exists)
    assert Path("opened").read_text() == "./version1.html\n"


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("report --frobnicate", "unknown option '--frobnicate'"),
        ("report --metric heavy",
         "'heavy' is not one of live, peak, allocated, resident, leaked or held"),
        ("report --format pdf", "'pdf' is not one of text, html"),
        ("report --top 0", "--top"),
        ("report", "no .heaptap file here"),
        ("report absent.heaptap", "absent.heaptap"),
        ("report notes.txt", "notes.txt"),
        ("flamegraph notes.txt", "notes.txt"),
        ("report sample out.svg", "an output needs -o"),
        ("flamegraph sample -o out.png", "cannot tell the format of out.png"),
        ("report sample -o absent/out.svg", "cannot write absent/out.svg"),
        ("report sample -o /dev/full --format svg", "cannot write /dev/full"),
        ("report sample -o sample --format text", "sample is the input"),
        ("report sample --heap nothing -o notes.txt", "no heap matches 'nothing'"),
        ("report sample@teatime", "no snapshot named 'teatime'"),
        ("report sample@1h", "covers only 2.00 s"),
        ("report sample@1s --metric peak", "a snapshot has no peak"),
        ("report sample@1s -o part.heaptap", "a recording holds every heap and moment"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(arguments, words):
    shutil.copy(SAMPLE, "sample")
    Path("notes.txt").write_text("These are only some notes.\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    result = heaptap(*arguments.split(), status=2)
    (line,) = result.stderr.splitlines()
    assert line.startswith("heaptap: ") and words in line
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

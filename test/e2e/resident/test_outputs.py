"""Accounts of resident memory in every output. staged_accounts.c lists the figures to expect."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import perfetto
import pprof
from harness import BUILD, ROOT, heaptap, run

MIB = 1 << 20
RESIDENT = ("--metric", "resident")


def stage(*words, name="run.heaptap"):
    run("sh", "-c", f'"$@" > {name}', "sh", BUILD / "test/e2e/staged_accounts", *words)
    return name


def folded(*arguments):
    lines = heaptap("report", *RESIDENT, "--format", "folded", *arguments).stdout.splitlines()
    return {stack: int(amount) for stack, amount in (line.rsplit(" ", 1) for line in lines)}


def mebibytes(*arguments, under=""):
    return sum(size for stack, size in folded(*arguments).items() if under in stack) / MIB


def has_line(text, pattern):
    return re.search(pattern, text, re.MULTILINE)


def test_folded_stacks_start_with_the_part_and_add_up_to_the_rss():
    assert {stack: size / MIB for stack, size in folded(stage()).items()} == {
        "resident;[live blocks];main;keep": 16,
        "resident;[live blocks];main;pin": 4,
        "resident;[allocator overhead];headers": 1,
        "resident;[freed but resident];top of the heap": 2,
        "resident;[freed but resident];[pinned by];main;pin": 98,
        "resident;[anonymous mappings];[heap python];main;parse": 24,
        "resident;[anonymous mappings];main;map_buffer": 8,
        "resident;[thread stacks];worker": 4,
        "resident;[globals];/bin/shop": 1,
        "resident;[code and files];/usr/lib/libc.so.6": 12,
        "resident;[shared memory];main;share": 16,
        "resident;[heaptap itself]": 2,
    }


def test_every_format_has_the_same_total():
    names = [f"out.{extension}" for extension in ("txt", "svg", "json", "pb.gz", "pftrace")]
    heaptap("report", stage(), *RESIDENT, *(word for name in names for word in ("-o", name)))

    assert has_line(Path("out.txt").read_text(), r"^resident  188 MiB  RSS of shop \(pid 100\)")
    titles = [node.text for node in ElementTree.parse("out.svg").iter() if "title" in node.tag]
    assert any("[freed but resident]" in title and "100 MiB exact" in title for title in titles)
    assert not any("block" in title.replace("live blocks", "") for title in titles)

    samples = pprof.read(Path("out.pb.gz"))
    assert sum(sample.values["resident"] for sample in samples) == 188 * MIB
    assert pprof.total(samples, "pin", "resident") == 102 * MIB
    [heap] = perfetto.read("out.pftrace").heaps
    assert (heap.name, heap.pid, heap.totals["allocated"]) == ("resident", 100, 188 * MIB)

    document = json.loads(Path("out.json").read_text())
    [part] = document["heaps"][0]["parts"]
    assert sum(site["resident"]["bytes"] for site in part["sites"]) == 188 * MIB
    total = part["resident"]
    assert total["low"] == total["bytes"] == total["high"] == document["account"]["bytes"]
    assert document["account"]["parts"]["freed"] == 100 * MIB
    assert document["account"]["swapped"] == 3 * MIB


def test_outputs_that_do_not_ask_have_only_the_heaps():
    document = json.loads(heaptap("report", stage(), "--format", "json").stdout)
    assert [heap["name"] for heap in document["heaps"]] == ["libc.malloc"]
    assert [account["bytes"] / MIB for account in document["accounts"] if account["process"] == 0] \
        == [108, 128, 148, 168, 188, 168, 168, 168, 168, 168]
    stacks = heaptap("report", "run.heaptap", "--format", "folded").stdout
    assert stacks == f"libc.malloc;main;keep {16 * MIB}\n"

    heaptap("report", "run.heaptap", *RESIDENT, "-o", "copy.heaptap")
    assert heaptap("report", "copy.heaptap", "--format", "folded").stdout == stacks
    assert mebibytes("copy.heaptap") == 188


def test_a_moment_picks_its_account_and_a_sum_counts_shared_pages_once():
    stage()
    stage("running", name="live.heaptap")
    assert mebibytes("run.heaptap", "--pid", 101) == 36
    assert mebibytes("run.heaptap@warm", "--pid", 100) == 148
    assert mebibytes("run.heaptap@end", "--pid", 100) == 168
    assert mebibytes("run.heaptap@warm") == 148 + 36 + 50 - 28
    assert mebibytes("run.heaptap@end") == 168 + 36 - 28

    # The process that has ended holds nothing, unless it is asked for.
    assert mebibytes("live.heaptap") == 168 + 36 - 28
    assert mebibytes("live.heaptap", under="libc.so.6") == 12
    assert mebibytes("live.heaptap", "--pid", 102) == 50
    assert "PSS of 2 processes at 10.0 s" in heaptap("report", "live.heaptap", *RESIDENT).stdout


def test_an_account_that_has_lost_its_owners_still_has_its_parts():
    stacks = folded(stage() + "@2s", "--pid", 100)
    assert stacks["resident;[freed but resident]"] == 40 * MIB
    assert sum(stacks.values()) == 128 * MIB
    assert "only this account's parts" in heaptap("report", "run.heaptap@2s", *RESIDENT).stdout


def test_filters_pick_owners_and_take_away_the_exact_total():
    stage()
    assert mebibytes("run.heaptap", "--focus", "^pin$") == 102
    assert mebibytes("run.heaptap", "--focus", "heap python") == 24
    assert mebibytes("run.heaptap", "--thread", "worker") == 4
    assert mebibytes("run.heaptap", "--hide", ".") == 188
    text = heaptap("report", "run.heaptap", *RESIDENT, "--focus", "^keep$").stdout
    assert has_line(text, r"16.0 MiB ±10% +live blocks$")
    assert "advice" not in text


def test_the_report_lists_each_part_with_its_owners():
    text = heaptap("report", stage(), *RESIDENT).stdout
    assert has_line(text, r"^ +53.2% +100 MiB exact +freed but resident\n"
                          r" +52.1% +98.0 MiB ±10% +pinned by pin  shop.c:7 ← main$")
    assert has_line(text, r"32.0 MiB exact +anonymous mappings, of which python 24.0 MiB$")
    assert has_line(text, r"12.0 MiB exact +libc.so.6$")
    assert "3.00 MiB more in swap" in text

    tree = heaptap("report", "run.heaptap", *RESIDENT, "--tree").stdout
    assert has_line(tree, r"20.0 MiB exact +├ \[live blocks\]\n.*20.0 MiB ±8.4% .*main")


def test_a_report_opens_with_the_account_only_if_live_blocks_are_under_half():
    text = heaptap("report", stage()).stdout
    opening = text[:text.index("\nAt the peak")]
    assert has_line(opening, r"^ +100 MiB +53%  freed but resident  pinned by pin .* ±10%\)$")
    assert not has_line(opening, r"^ +[\d.]+%"), "scripts pick the heaps' rows by this shape"
    assert len(opening.splitlines()) <= 10

    for options in (["--metric", "live"], ["--heap", "libc.*"], ["--focus", "keep"], ["--tree"]):
        assert "\nresident" not in heaptap("report", "run.heaptap", *options).stdout
    assert "\nresident" not in heaptap("report", "run.heaptap", "--pid", 102).stdout


@pytest.mark.parametrize("words, kinds", [
    ([], ["move_site", "trim", "arenas"]),
    (["tight"], ["move_site"]),
    (["jemalloc"], ["move_site", "decay"]),
    (["unknown"], ["move_site"]),
])
def test_advice_is_only_what_would_help(words, kinds):
    document = json.loads(heaptap("report", stage(*words), *RESIDENT, "--format", "json").stdout)
    assert [advice["kind"] for advice in document["account"]["advice"]] == kinds
    assert document["account"]["advice"][0]["text"].startswith("pin (shop.c:7) ")
    assert "advice" not in heaptap("report", "run.heaptap", *RESIDENT, "--pid", 101).stdout


def test_the_pins_of_an_unknown_allocator_are_a_ranking():
    text = heaptap("report", stage("unknown"), *RESIDENT).stdout
    assert has_line(text, r"98.0 MiB ranked +likely pinned by pin")
    assert has_line(text, r"100 MiB ±[\d.]+% +freed but resident$")
    assert "98.0 MiB" not in heaptap("report", "run.heaptap").stdout
    assert mebibytes("run.heaptap", under="[likely pinned by];main;pin") == 98


def test_a_diff_lists_owners_under_their_parts():
    stage()
    text = heaptap("diff", "run.heaptap@warm", "run.heaptap@end", *RESIDENT, "--pid", 100).stdout
    assert has_line(text, r"^ +\+20.0 MiB +148 MiB → 168 MiB +in all")
    assert has_line(text, r"^ +\+20.0 MiB +60.0 MiB → 80.0 MiB +\[freed but resident\]\n"
                          r" +\+20.0 MiB ±.* 58.0 MiB → 78.0 MiB +pin  shop.c ← main$")
    assert "live blocks" not in text

    # Against an account with no owners, those of the other side are not new.
    text = heaptap("diff", "run.heaptap@2s", "run.heaptap@end", *RESIDENT, "--pid", 100).stdout
    assert has_line(text, r"\+40.0 MiB .*\[freed but resident\]$") and "shop.c" not in text

    stage("running", name="live.heaptap")
    heaptap("diff", "run.heaptap", "live.heaptap", *RESIDENT, "-o", "diff.svg", "-o", "diff.html")
    assert "resident: -12.0 MiB (188 MiB → 176 MiB)" in Path("diff.svg").read_text()


def test_what_cannot_be_shown_gets_one_line():
    old = ROOT / "test/data/version1.heaptap"
    heaptap("report", stage(), "-o", "heaps.pb.gz")
    for arguments, message in [
        (["report", old], "has no account of resident memory"),
        (["report", "heaps.pb.gz"], "has no account of resident memory"),
        (["diff", "run.heaptap", old], "version1.heaptap: this profile has no account"),
        (["report", "run.heaptap", "--blocks"], "counts only bytes"),
        (["report", "run.heaptap", "--heap", "python"], "try --focus 'heap python'"),
        (["report", "run.heaptap", "--pid", 7], "no process has pid 7"),
    ]:
        [line] = heaptap(*arguments, *RESIDENT, status=2).stderr.splitlines()
        assert message in line
    assert "\nresident" not in heaptap("report", old).stdout


def test_the_gate_judges_each_process_without_heaptaps_share():
    heaptap("check", stage(), "--max-resident", "186M")
    text = heaptap("check", "run.heaptap", "--max-resident", "185M", status=1).stdout
    assert has_line(text, r"^FAIL +resident memory in shop \(pid 100\), peak: 186 MiB is 1.00 MiB")
    assert "pinned by pin" in text
    heaptap("check", "run.heaptap", "--max-resident", "50M", "--exclude-process", "shop")

    result = heaptap("check", "run.heaptap", "--max-resident", "40M", "--json", status=1)
    checks = {check["process"]: check for check in json.loads(result.stdout)["checks"]}
    assert {name: check["verdict"] for name, check in checks.items()} == {
        "shop": "fail", "helper": "pass", "brief": "fail",
    }
    assert checks["brief"]["parts"][0]["owners"][0]["stack"][0]["function"] == "hurry"


def test_the_gate_has_no_verdict_without_the_figure():
    heaptap("report", stage(), "-o", "heaps.pb.gz")
    for name in (ROOT / "test/data/version1.heaptap", "heaps.pb.gz", "run.heaptap@warm"):
        assert "NO VERDICT" in heaptap("check", name, "--max-resident", "1G", status=2).stdout


def test_a_baseline_holds_resident_memory_only_if_that_was_judged():
    heaptap("check", stage(), "--write-baseline", "heaps.json")
    assert "resident" not in json.loads(Path("heaps.json").read_text())
    rise = ("check", "run.heaptap", "--max-resident", "+1M", "--baseline")
    assert "has no such figure" in heaptap(*rise, "heaps.json", status=2).stdout
    heaptap(*rise, "run.heaptap")

    heaptap("check", "run.heaptap", "--max-resident", "1G", "--write-baseline", "all.json")
    heaptap(*rise, "all.json")
    Path("all.json").write_text(Path("all.json").read_text().replace(str(186 * MIB), '"184M"'))
    assert "the baseline has 184 MiB" in heaptap(*rise, "all.json", status=1).stdout

"""The search for leaks as a command exits, and what reports and the gate make of it."""

import json
import re
import signal
from collections import Counter
from pathlib import Path

import pytest

import pprof
from daemon import process_status, read_line
from harness import HEAPTAP, ROOT, compile_program, finish, heaptap, run, start, tool, wait_until

EACH, NODE = 100_000, 200
LOSSES = {"list": "lose_list", "ring": "lose_ring", "stale": "lose_behind_stale_pointers"}
ROOTS = {
    "global": ("hold_in_global", "cache"),
    "middle": ("hold_by_middle", "middle"),
    "local": ("hold_in_thread_local", "a thread-local variable of thread leaker"),
    "mapping": ("hold_in_mapping", "a mapping made by hold_in_mapping"),
    "thread": ("hold_on_other_stack", "the stack of thread keeper"),
    "fiber": ("hold_in_fiber", "fiber"),
    "epoll": ("hold_in_epoll", "an epoll set"),
    "exit": ("hold_while_exiting", "the stack of thread leaker"),
}
PASS, FAIL, NO_VERDICT = 0, 1, 2


@pytest.fixture(scope="module")
def leaker(tmp_path_factory):
    return compile_program("leaker.c", output=str(tmp_path_factory.mktemp("leaker") / "leaker"))


def record(*command, options=("-i", 1), output="run.heaptap", env=None):
    return heaptap("record", "--seed", 1, *options, "-o", output, "--", *command, env=env,
                   status=None).stderr


def report(*options, source="run.heaptap", status=0):
    result = heaptap("report", source, *options, status=status)
    return result.stdout if status == 0 else result.stderr


def stacks(metric, *options):
    lines = report("--metric", metric, "--format", "folded", *options).splitlines()
    return [(line.rpartition(" ")[0].split(";")[1:], int(line.split()[-1])) for line in lines]


def by_site(metric, *options):
    """The bytes under each of the program's sites, or under any other innermost frame."""
    sums = Counter()
    for stack, size in stacks(metric, *options):
        sums[next((name for name in stack if re.match("lose_|hold_", name)), stack[-1])] += size
    return dict(sums)


def check(*options, status):
    return heaptap("check", "run.heaptap", *options, status=status).stdout


def test_what_is_lost_is_exact_and_each_other_block_names_its_root(leaker):
    summary = record(leaker, *LOSSES, *ROOTS)
    assert by_site("leaked") == dict.fromkeys(LOSSES.values(), EACH)
    assert re.search(r"Leaked +293 KiB +exact · 1,500 blocks unreachable at exit", summary)

    for site, root in ROOTS.values():
        held = Counter()
        for stack, size in stacks("held"):
            held[stack[0]] += size * (site in stack)
        assert +held == {f"[held by {root}]": EACH}
    assert re.search(r"held by cache: .*hold_in_global", report())


def test_the_head_of_a_list_or_a_ring_is_lost_and_the_rest_with_it(leaker):
    record(leaker, *LOSSES)
    heads = {stack[-1] if "prepend" not in stack else stack[-3]: size
             for stack, size in stacks("leaked") if stack[0] == "[lost]"}
    assert heads == {"lose_list": NODE, "lose_ring": NODE, "lose_behind_stale_pointers": EACH}
    text = report("--metric", "leaked")
    assert "Lost: nothing points to them (98.0 KiB)" in text
    assert "Lost with their owner: only lost blocks point to them (195 KiB)" in text


def test_every_format_has_the_same_leaks(leaker):
    record(leaker, "list", "global")
    heaptap("report", "run.heaptap", "--metric", "leaked",
            *(f"-oleaks.{kind}" for kind in ("json", "pb.gz", "pftrace", "svg", "html")))
    document = json.loads(Path("leaks.json").read_text())
    assert document["heaps"][0]["leaked"] == {"bytes": EACH, "blocks": EACH // NODE}
    (search,) = document["searches"]
    assert (search["lost"], search["lost_with_owner"]) == (NODE, EACH - NODE)
    assert search["undecided"] == 0
    assert search["held"] == EACH and search["at_exit"] and not search["lower_bound"]
    samples = pprof.read(Path("leaks.pb.gz"))
    assert pprof.total(samples, "lose_list", "leaked") == EACH
    assert pprof.total(samples, "hold_in_global", "leaked") == 0
    assert "leaked: 97.7 KiB unreachable at exit" in Path("leaks.svg").read_text()
    assert b"lose_list" in Path("leaks.pftrace").read_bytes()
    assert b"hold_in_global" not in Path("leaks.pftrace").read_bytes()
    assert by_site("leaked", "--blocks", "--heap", "libc.*") == {"lose_list": EACH // NODE}

    record(leaker, "list", "ring", output="more.heaptap")
    text = heaptap("diff", "run.heaptap", "more.heaptap", "--metric", "leaked").stdout
    assert re.search(r"\+97.7 KiB .* in all", text)


def test_a_sampled_figure_has_the_truth_in_its_interval(leaker):
    record(leaker, *LOSSES, *ROOTS, options=("-i", "1K", "--leaks"))
    assert set(by_site("leaked")) == set(LOSSES.values())
    figure = json.loads(report("--metric", "leaked", "--format", "json"))["heaps"][0]["leaked"]
    assert figure["low"] < 3 * EACH < figure["high"] < 1.5 * figure["low"]


@pytest.mark.parametrize("options", [("-i", "4K"), ("-i", 1, "--no-leaks")])
def test_without_a_search_the_gate_judges_what_was_never_freed_and_says_so(leaker, options):
    assert "Leaked" not in record(leaker, "global", options=options)
    assert "record with --leaks" in report("--metric", "leaked", status=2)
    assert "judged on what was never freed" in check("--max-leaked", "10K", status=FAIL)


def test_a_process_that_ends_by_underscore_exit_is_searched_too(leaker):
    record(leaker, "list", "global", "_exit")
    assert by_site("leaked") == {"lose_list": EACH}


def test_a_child_leaks_only_what_it_allocated(leaker):
    record(leaker, "list", "global", "fork", "ring", "middle")
    assert by_site("leaked") == {"lose_list": EACH, "lose_ring": EACH}
    assert len(re.findall(r"50.0% +97.7 KiB exact +leaker +pid", report("--metric", "leaked"))) == 2


@pytest.mark.parametrize(
    "allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_other_allocators_need_every_block_and_give_a_lower_bound(leaker, allocator):
    env = {"LD_PRELOAD": allocator}
    steps = "list", "ring", "global", "local", "mapping", "thread"
    assert re.search(r"Leaked +\S+ KiB +or more", record(leaker, *steps, env=env))
    leaked = by_site("leaked")
    assert leaked["lose_list"] == leaked["lose_ring"] == EACH
    assert not [site for site in leaked if site.startswith("hold_")]

    summary = record(leaker, *steps, env=env, options=("-i", "1K", "--leaks"))
    assert "Leaked  unknown" in summary and "use 'record -i 1 -- COMMAND'" in summary
    assert by_site("leaked") == {}


def test_a_process_that_gave_up_waiting_is_said_to_have():
    recorder = start(HEAPTAP, "record", "-i", 1, "-o", "run.heaptap", "--",
                     "sh", "-c", "echo $$; read line")
    pid = int(read_line(recorder.stdout))
    recorder.send_signal(signal.SIGSTOP)
    print(file=recorder.stdin, flush=True)
    wait_until(lambda: process_status(pid)["State"].startswith("Z"))
    recorder.send_signal(signal.SIGCONT)
    assert "unknown, because it stopped waiting at its exit" in finish(recorder).stderr


def test_the_leaks_of_a_killed_process_are_unknown_in_every_output(leaker):
    cause = "its leaks are unknown, because it was killed by a signal"
    assert cause in record(leaker, "list", "die")
    assert "leaked  unknown" in report("--metric", "leaked")
    folded = heaptap("report", "run.heaptap", "--metric", "leaked", "--format", "folded")
    assert folded.stdout == "" and cause in folded.stderr
    assert cause in check("--max-leaked", 0, status=NO_VERDICT)
    assert "the most that can have leaked" in check("--max-leaked", EACH, status=PASS)


def test_the_gate_judges_what_is_unreachable(leaker):
    record(leaker, "list", "global")
    text = check("--max-leaked", EACH - 1, status=FAIL)
    assert "judged on what was unreachable at exit" in text
    assert "lose_list" in text and "hold_in_global" not in text
    check("--max-leaked", EACH, status=PASS)

    assert "hold_in_global" in check("--max-live-at-exit", 2 * EACH - 1, status=FAIL)
    check("--max-live-at-exit", 2 * EACH, status=PASS)
    verdicts = json.loads(check("--max-leaked", 0, "--max-live-at-exit", 0, "--json", status=FAIL))
    assert [(each["metric"], each.get("basis"), each["measured"]["bytes"])
            for each in verdicts["checks"]] == [
        ("live_at_exit", None, 2 * EACH), ("leaked", "unreachable", EACH)]

    Path("known.supp").write_text("leak:lose_list\n")
    assert "97.7 KiB suppressed" in check("--max-leaked", 0, "--suppressions", "known.supp",
                                          status=PASS)


def test_a_rise_over_a_baseline_compares_like_with_like(leaker):
    """Both samples are of `leaker list global`."""
    old, new = (ROOT / f"test/data/baseline{version}.json" for version in (1, 2))
    record(leaker, "list", "global")
    check("--write-baseline", "written.json", status=PASS)
    assert json.loads(Path("written.json").read_text()) == json.loads(new.read_text())

    record(leaker, "list", "global", "middle")
    check("--baseline", new, "--max-leaked", "+0", status=PASS)
    assert "as the baseline was" in check("--baseline", old, "--max-leaked", "+0", status=FAIL)
    check("--baseline", old, "--max-leaked", f"+{EACH}", "--max-live-at-exit", f"+{EACH}",
          status=PASS)

    record(leaker, "list", "ring")
    check("--baseline", new, "--max-leaked", "+0", status=FAIL)
    check("--baseline", old, "--max-leaked", "+0", status=PASS)

    record(leaker, "list", "global", options=("-i", 1, "--no-leaks"))
    check("--baseline", new, "--max-leaked", "+0", status=PASS)


def test_a_growing_leak_comes_before_a_faster_cache_and_each_says_which_it_is(leaker):
    record(leaker, "grow", options=("-i", "4K", "--leaks"))
    suspects = report().partition("Leak suspects")[2]
    assert re.search(r"lose_steadily.*?\n +unreachable · .*?hold_steadily.*?\n +held by cache · ",
                     suspects, re.DOTALL)


@pytest.mark.parametrize("command", [
    "ls -l /", "sqlite3 :memory: .tables", "/usr/bin/python3 -c pass", "sh -c true"])
def test_programs_in_which_valgrind_finds_nothing_lost_pass_the_gate(command):
    record(*command.split())
    assert "unreachable at exit" in check("--max-leaked", 0, status=PASS)


def test_a_real_programs_leak_is_what_valgrind_finds():
    command = tool("sort"), "/etc/passwd"
    summary = run(tool("valgrind"), *command).stderr
    lost = re.findall(r"(?:definitely|indirectly) lost: ([\d,]+) bytes", summary)
    record(*command)
    assert sum(by_site("leaked").values()) == sum(int(size.replace(",", "")) for size in lost)

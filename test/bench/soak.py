"""Runs the trials of test/e2e/support/stress.py many times, and as many searches for leaks.
It fails if any one does."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import stress
from bench import tables
from bench.harness import ROOT, Options, compile_c, run
from bench.leaks import daemon
from searches import read_search

VICTIMS = {"heaptap": "the command", "heaptap-attach": "`heaptap-attach`", "heaptapd": "the daemon"}
KINDS = [*stress.KINDS, "leaks"]

Trial = Callable[[], object]


def passes(title: str, trial: Trial) -> bool:
    try:
        trial()
    except AssertionError as error:
        print(f"{title}: {error}", file=sys.stderr)
        return False
    return True


def show(title: str, results: list[bool]) -> int:
    tables.row(title, f"{len(results):,}", str(results.count(False)))
    return results.count(False)


def repeat(title: str, count: int, trial: Trial) -> int:
    return show(title, [passes(title, trial) for _ in range(count)])


def kill_before_each_call(programs: stress.Programs, kind: str, victim: str, most: int) -> int:
    title = f"SIGKILL of {VICTIMS[victim]} before each system call, `{kind}`"
    results: list[bool] = []
    kills = [True]
    while kills[-1] and len(results) < most:
        results.append(passes(f"{title}, call {len(results) + 1}", lambda: kills.append(
            stress.kill_before_call(programs, kind, victim, len(results) + 1))))
    return show(title, results)


def search_once(options: Options, session: str, is_exact: bool) -> None:
    run(options.heaptap, "dump", session, "--leaks", "-o", "moving.heaptap")
    found = read_search(options.heaptap, "moving.heaptap")
    assert found and list(found.leaked) == ["lose_blocks"], found
    assert not found.unknown or "its heap was changing" in found.unknown, found
    assert not is_exact or found.leaked["lose_blocks"] == 100 * 1000, found


def search_often(options: Options, launcher: list[str], interval: int, count: int) -> int:
    with subprocess.Popen([*launcher, "./moving"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0, start_new_session=True) as process:
        assert process.stdin and process.stdout and process.stdout.readline()
        session = run(options.heaptap, "start", "-p", str(process.pid), "-i", str(interval))
        process.stdin.write(b"\n")
        process.stdout.readline()
        title = f"{'Preloaded' if launcher else 'Attached'}, {tables.interval_name(interval)}"
        failures = repeat(title, count, lambda: search_once(options, session, interval == 1))
        run(options.heaptap, "stop", session)
    return failures + (process.returncode != 0)


def search_moving_pointers(options: Options) -> int:
    """A search fails unless it finds the planted leak and no other."""
    compile_c("moving", "-pthread", f"-I{ROOT}/test/e2e/support/programs",
              ROOT / "test/e2e/leaks/programs/moving.c")
    launchers: list[list[str]] = [[options.heaptap, "exec"], []]
    ways = [(launcher, interval) for interval in (4096, 1) for launcher in launchers]
    tables.table("Searching a service that keeps moving its pointers", "Session", "Searches",
                 "Failures")
    with daemon(options):
        return sum(search_often(options, launcher, interval, 2 if options.quick else 250)
                   for launcher, interval in ways[:1 if options.quick else None])


def measure(options: Options, *kinds: str) -> None:
    if unknown := set(kinds) - set(KINDS):
        sys.exit(f"there is no kind '{unknown.pop()}'; there are {', '.join(KINDS)}")
    programs = stress.Programs(options.build, Path.cwd())
    attaches, sessions, races, most_kills = (1, 2, 1, 1) if options.quick else (200, 100, 100, 500)
    failures = 0

    # The tests have tried every kind already.
    chosen = kinds or (["busy", "leaks"] if options.quick else KINDS)
    if attached := [kind for kind in chosen if kind in stress.KINDS]:
        tables.table("Attaching to fresh processes", "Kind", "Attaches", "Failures")
    for kind in attached:
        failures += repeat(f"`{kind}`: {stress.KINDS[kind].description}", attaches,
                           functools.partial(stress.attach_once, programs, kind))

    if not kinds:
        tables.table("Attaching under other trials", "Trial", "Runs", "Failures")
        for kind in ["busy"] if options.quick else ["busy", "asleep"]:
            failures += repeat(f"{sessions} sessions on one process, `{kind}`", 1,
                               functools.partial(stress.attach_often, programs, kind, sessions))
            failures += repeat(f"Two commands at once, `{kind}`", races,
                               functools.partial(stress.race, programs, kind))
            for victim in VICTIMS:
                failures += kill_before_each_call(programs, kind, victim, most_kills)
    if "leaks" in chosen and os.uname().machine == "x86_64":
        failures += search_moving_pointers(options)
    if failures:
        sys.exit(f"{failures} trials failed")

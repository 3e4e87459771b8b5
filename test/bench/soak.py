"""Runs the trials of test/e2e/support/stress.py many times, and fails if any one does."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import stress
from bench import tables
from bench.harness import Options

VICTIMS = {"heaptap": "the command", "heaptap-attach": "`heaptap-attach`", "heaptapd": "the daemon"}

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


def measure(options: Options, *kinds: str) -> None:
    if unknown := set(kinds) - set(stress.KINDS):
        sys.exit(f"there is no kind '{unknown.pop()}'; there are {', '.join(stress.KINDS)}")
    programs = stress.Programs(options.build, Path.cwd())
    attaches, sessions, races, most_kills = (1, 2, 1, 1) if options.quick else (200, 100, 100, 500)
    failures = 0

    # The tests have tried every kind already.
    tables.table("Attaching to fresh processes", "Kind", "Attaches", "Failures")
    for kind in kinds or (["busy"] if options.quick else stress.KINDS):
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
    if failures:
        sys.exit(f"{failures} trials failed")

"""The findlib package, as it is installed, in native and bytecode programs."""

import os
import re
import shutil
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

import pytest

from daemon import profile_from, read_line, start_daemon, start_session
from harness import (
    BUILD, ROOT, finish, heaptap, missing, program_source, record, run, start, tool, wait_until,
)

PAIR = 24  # a header and two fields
LARGE = 8008
BIGARRAY = 80_000
BATCHES = 200


@pytest.fixture(scope="module")
def build_program(tmp_path_factory):
    if not (BUILD / "client/ocaml/META").exists():
        missing("OCaml")
    folder = tmp_path_factory.mktemp("ocaml")
    run(tool("meson"), "install", "-C", BUILD, "--no-rebuild", "--tags=ocaml", "--destdir", folder)
    [meta] = folder.glob("**/lib/ocaml/heaptap/META")
    path = os.pathsep.join(filter(None, [str(meta.parents[1]), os.environ.get("OCAMLPATH")]))

    def build(source, compiler="ocamlopt"):
        program = folder / f"{source.stem}.{compiler}"
        if not program.exists():
            run(
                tool("ocamlfind"), compiler, "-g", "-w", "+a-4-70", "-warn-error", "+a", "-thread",
                "-package", "heaptap,unix,threads.posix", "-linkpkg", shutil.copy(source, folder),
                "-o", program, env={"OCAMLPATH": path},
            )
        return program

    return build


@pytest.fixture
def puppet(build_program):
    return build_program(program_source("ocaml_puppet.ml"))


@pytest.fixture(params=["ocamlopt", "ocamlc"])
def either_puppet(build_program, request):
    return build_program(program_source("ocaml_puppet.ml"), request.param)


@pytest.fixture
def domains(build_program):
    if run(tool("ocamlopt"), "-version").stdout.startswith("4."):
        pytest.skip("OCaml 4 has no domains")
    return build_program(program_source("ocaml_domains.ml"))


def lines(*orders):
    return "".join(f"{order}\n" for order in orders)


def obey(program, *orders, interval=1, status=0, options=()):
    options = ["--heap", "ocaml", "-o", "run.heaptap", *options]
    return record(program, stdin=lines(*orders), interval=interval, options=options, status=status)


def ask(process, order):
    print(order, file=process.stdin, flush=True)
    return read_line(process.stdout)


def by_tag(profile, function, metric="alloc_space"):
    totals = {}
    for sample in profile.samples:
        if sample.passes_through(f"Ocaml_puppet.{function}") and sample.values[metric]:
            tag = sample.labels["tag"]
            totals[tag] = totals.get(tag, 0) + sample.values[metric]
    return totals


def total(profile, function, metric="alloc_space"):
    return profile.total(f"Ocaml_puppet.{function}", metric)


def gc_counters(program, rounds):
    """Minor and major bytes, from a run in which no callback adds to them."""
    return tuple(map(int, run(program, stdin=f"mixed {rounds}\n").stdout.split()[:2]))


def assert_covered(profile, tags, truth):
    """Asserts that the report's 95% interval holds `truth` for about 95% of the batches.

    Any one estimate may miss. Batches are alike and independent, so each has the total's relative
    error times the root of their number. The bounds are over 5 standard deviations away.
    """
    report = heaptap("report", "run.heaptap", *(f"--tag={tag}" for tag in tags)).stdout
    stated = float(re.search(r"allocated .* ±([\d.]+)%", report)[1]) / 100
    estimates = Counter()
    for sample in profile.samples:
        depth = sample.functions.count("Ocaml_puppet.batch")
        if depth and any(fnmatch(sample.labels["tag"], tag) for tag in tags):
            estimates[depth] += sample.values["alloc_space"]

    reach = truth * stated * BATCHES**0.5
    assert sum(abs(estimate - truth) <= reach for estimate in estimates.values()) >= 0.85 * BATCHES
    assert estimates.total() == pytest.approx(BATCHES * truth, rel=3 * stated)


def await_interval(session, allocate, site, interval):
    """Allocates until the session gets samples at its own interval. `allocate` gives its bytes."""
    def is_followed():
        before = session.dump().total(site, "alloc_space")
        made = allocate()
        seen = session.dump().total(site, "alloc_space") - before
        return seen == made if interval == 1 else seen not in (0, made) and seen % interval == 0

    wait_until(is_followed)


# ---- Figures -----------------------------------------------------------------------------------


@pytest.mark.parametrize("interval", [1, 8])
def test_up_to_the_word_size_the_profile_equals_gc_counters(either_puppet, interval):
    minor, major = (
        long - short
        for long, short in zip(gc_counters(either_puppet, 30), gc_counters(either_puppet, 0))
    )
    profile = obey(either_puppet, "start", "mixed 30", interval=interval)

    tags = by_tag(profile, "mixed")
    assert profile.heaps == {"ocaml"}
    assert tags["minor"] + tags.get("promoted", 0) == minor
    assert tags["major"] == major == 30 * LARGE
    assert total(profile, "short_lived", "alloc_objects") == 30 * 1000


@pytest.mark.parametrize("interval, rounds", [(4096, 10), (65536, 150)])
def test_gc_counters_lie_within_the_stated_interval(puppet, interval, rounds):
    minor, major = gc_counters(puppet, rounds)
    profile = obey(puppet, "start", f"batches {BATCHES} mixed {rounds}", interval=interval)

    assert_covered(profile, ["minor", "promoted"], minor)
    assert_covered(profile, ["major"], major)


def test_bigarrays_lie_within_the_stated_interval(puppet):
    profile = obey(puppet, "start", f"batches {BATCHES} bigarrays 200", interval=512 * 1024)
    assert_covered(profile, ["*.custom"], 200 * BIGARRAY)


def test_minor_allocations_equal_minor_deaths_plus_promotions(either_puppet):
    profile = obey(either_puppet, "start", "minor", "short_lived 700", "long_lived 300", "minor")

    assert by_tag(profile, "short_lived") == {"minor": 700 * PAIR}
    assert by_tag(profile, "short_lived", "inuse_space") == {}
    assert by_tag(profile, "long_lived")["promoted"] == 300 * PAIR
    assert by_tag(profile, "long_lived", "inuse_space") == {"promoted": 300 * PAIR}


def test_tags_tell_custom_and_marshalled_blocks_apart(puppet):
    profile = obey(puppet, "start", "bigarray", "unmarshal 1000", "minor")

    # The runtime chooses whether these start in the major heap.
    for function, source, size in [
        ("bigarray", "custom", BIGARRAY), ("unmarshal", "marshalled", 1000 * PAIR)
    ]:
        live = by_tag(profile, function, "inuse_space")
        assert size in (live.get(f"major.{source}"), live.get(f"promoted.{source}"))


def test_a_snapshot_holds_what_is_reachable_and_no_garbage(puppet):
    profile = obey(
        puppet, "start", "long_lived 500", "large 5", "compact", "large 5", "snapshot full",
        "release", "snapshot empty",
    )
    full, empty = (profile_from("report", f"run.heaptap@{name}") for name in ("full", "empty"))

    assert profile.stdout.count("true ok") == 2
    assert total(full, "long_lived", "inuse_space") == 500 * PAIR
    assert (total(full, "large"), total(full, "large", "inuse_space")) == (10 * LARGE, 0)
    assert total(empty, "long_lived", "inuse_space") == 0


def test_threads_are_counted_exactly(puppet):
    profile = obey(puppet, "start", "threads short_lived 50000", "minor")

    assert total(profile, "short_lived") == 4 * 50_000 * PAIR
    assert total(profile, "short_lived", "inuse_space") == 0


def test_suspension_hides_its_own_blocks_and_no_others(either_puppet):
    profile = obey(
        either_puppet, "start", "suspended suspended short_lived 100", "suspended fail",
        "short_lived 7", "around_suspension",
    )

    assert total(profile, "short_lived") == 7 * PAIR
    assert total(profile, "from_c") == 2 * 64


# ---- Stacks ------------------------------------------------------------------------------------


def test_stacks_name_inlined_functions_with_file_and_line(either_puppet):
    source = program_source("ocaml_puppet.ml").read_text().splitlines()
    profile = obey(either_puppet, "start", "outer")

    [sample] = (sample for sample in profile.samples if "Ocaml_puppet.outer" in sample.functions)
    for frame, name in zip(sample.frames, ["inner", "outer"]):
        assert frame.function == f"Ocaml_puppet.{name}"
        assert Path(frame.file).name == "ocaml_puppet.ml"
        assert source[frame.line - 1].endswith(f"(* {name} *)")


def deep_stack(profile):
    [sample] = (s for s in profile.samples if "Ocaml_puppet.short_lived" in s.functions)
    return list(sample.functions)


def cut_at(depth):
    return ["Ocaml_puppet.short_lived", *["Ocaml_puppet.deep"] * (depth - 1), "[cut: too deep]"]


@pytest.mark.parametrize("depth", [None, 1, 32, 4096])
def test_a_deep_stack_is_cut_and_marked(either_puppet, depth):
    options = ["--depth", depth] if depth else []
    profile = obey(either_puppet, "start", "deep 10000", options=options)
    assert deep_stack(profile) == cut_at(depth or 512)


def test_a_stack_that_just_fits_is_not_marked(puppet):
    def stack(depth):
        return deep_stack(obey(puppet, "start", "deep 10", options=["--depth", depth]))

    whole = stack(100)
    assert stack(len(whole)) == whole
    assert stack(len(whole) - 1) == [*whole[:-1], "[cut: too deep]"]


@pytest.mark.parametrize("depth", [32, 512])
def test_a_sample_costs_the_program_one_copy_of_the_frames_that_are_kept(puppet, depth):
    orders = ["start", "deep_garbage 1000000"]
    plain = sum(map(int, run(puppet, stdin=lines(*orders)).stdout.split()[1:3]))
    profile = obey(puppet, *orders, interval=4096, options=["--depth", depth])
    profiled = sum(map(int, profile.stdout.split()[1:3]))

    samples = total(profile, "short_lived") / 4096
    assert samples == pytest.approx(1_000_000 * PAIR / 4096, rel=0.1)
    assert profiled - plain <= samples * 8 * (depth + 20)


# ---- Sessions ----------------------------------------------------------------------------------


def test_a_running_program_follows_each_session_at_its_interval(either_puppet):
    start_daemon()
    process = start(either_puppet)
    ask(process, "start")
    assert ask(process, "snapshot idle") == "false ok"

    def allocate():
        ask(process, "large 51")
        return 51 * LARGE

    for interval in (1, 4096, 1, 1):
        session = start_session("-p", process.pid, interval=interval)
        await_interval(session, allocate, "Ocaml_puppet.large", interval)
        ask(process, "long_lived 20000")
        ask(process, "snapshot end")
        profile = session.stop()

        spread = 0 if interval == 1 else 5 * (20_000 * PAIR * interval) ** 0.5
        assert abs(total(profile, "long_lived", "inuse_space") - 20_000 * PAIR) <= spread
        assert total(profile, "large", "inuse_space") == 0
    assert finish(process).returncode == 0


def test_a_running_program_follows_each_sessions_depth(puppet):
    start_daemon()
    process = start(puppet)
    ask(process, "start")

    def allocate():
        ask(process, "large 51")
        return 51 * LARGE

    for depth in (8, 1000):
        session = start_session("-p", process.pid, "--depth", depth, interval=1)
        await_interval(session, allocate, "Ocaml_puppet.large", 1)
        ask(process, "deep 10000")
        assert deep_stack(session.stop()) == cut_at(depth)
    assert finish(process).returncode == 0


def test_record_attaches_again_and_again_while_threads_allocate(puppet):
    process = start(puppet)
    for order in ("start", "background short_lived 1000", "background large 10"):
        ask(process, order)

    for interval in ("4k", "64k", "1k"):
        attach = ["record", "-p", process.pid, "-i", interval, "-d", "0.1s"]
        wait_until(lambda: "ocaml" in profile_from(*attach).heaps)
    assert ask(process, "stop") == "ok"
    assert finish(process).returncode == 0


def test_domains_are_counted_exactly(domains):
    profile = obey(domains, 200_000, 1000)
    assert profile.total("Ocaml_domains.short_lived", "alloc_space") == 3 * 201_000 * PAIR


def test_domains_that_slept_through_a_change_follow_the_session(domains):
    start_daemon()
    process = start(domains)
    ask(process, 0)

    def allocate():
        ask(process, 20_001)
        return 3 * 20_001 * PAIR

    for interval in (1, 4096, 1):
        session = start_session("-p", process.pid, interval=interval)
        await_interval(session, allocate, "Ocaml_domains.short_lived", interval)
        session.stop()
    assert finish(process).returncode == 0


# ---- Stopping, forking and exit ----------------------------------------------------------------


def test_stop_ends_sampling_frees_its_blocks_and_can_be_undone(puppet):
    profile = obey(
        puppet, "stop", "start", "start", "long_lived 100", "stop", "stop", "large 3", "start",
        "short_lived 5",
    )

    assert set(profile.stdout.split()) == {"ok"}
    assert by_tag(profile, "long_lived").keys() <= {"minor", "promoted"}
    assert total(profile, "long_lived") == 100 * PAIR
    assert total(profile, "long_lived", "inuse_space") == 0
    assert total(profile, "large") == 0
    assert total(profile, "short_lived") == 5 * PAIR


def test_a_memprof_that_is_already_running_is_left_alone(puppet):
    profile = obey(
        puppet, "start_memprof", "start", "stop", "minor", "short_lived 1000", "stop_memprof",
        "start", "short_lived 5",
    )

    answers = profile.stdout.splitlines()
    assert answers[1] == "Heaptap.start: Gc.Memprof is already running; stop it first"
    assert int(answers[5].split()[0]) >= 1000
    assert total(profile, "short_lived") == 5 * PAIR


def test_memprof_is_held_from_start_to_stop(puppet):
    answers = run(puppet, stdin=lines("start", "start_memprof", "stop", "start_memprof")).stdout
    assert answers.splitlines() == ["ok", "Gc.Memprof.start: already started.", "ok", "ok"]


def test_a_forked_child_has_a_profile_of_its_own(puppet):
    profile = obey(puppet, "start", "long_lived 100", "child mixed 100", "snapshot end")

    def processes(function):
        site = f"Ocaml_puppet.{function}"
        return {sample.labels["pid"] for sample in profile.samples if sample.passes_through(site)}

    assert len(processes("short_lived")) == 1 and len(processes("long_lived")) == 2
    assert total(profile, "short_lived") == 100 * 1000 * PAIR
    assert total(profile, "long_lived") == (100 + 100 * 300) * PAIR


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("raise", 2), ("kill", 137)])
def test_the_profile_is_whole_however_the_program_ends(puppet, ending, status):
    profile = obey(puppet, "start", "long_lived 100", "large 2", ending, status=status)

    assert total(profile, "long_lived", "inuse_space") == 100 * PAIR
    assert total(profile, "large") == 2 * LARGE


# ---- The example -------------------------------------------------------------------------------


def test_the_example_shows_that_its_table_is_promoted(build_program):
    program = build_program(ROOT / "docs/examples/word_count.ml")
    profile = obey(program, *(f"word{number} again" for number in range(1000)))
    promoted = profile_from("report", "run.heaptap@read", "--tag", "promoted")

    assert profile.stdout == "1001 different words\n"
    assert promoted.total("Stdlib__Hashtbl.replace", "inuse_objects") >= 1001

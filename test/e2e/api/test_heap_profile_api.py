"""The rules of <heaptap/heap_profile.h>, as a program sees them."""

import platform

import pytest

from harness import ROOT, TRANSPORTS, compile_program, program_source, record, run, tool


@pytest.fixture
def program():
    return compile_program("api_rules.c", libheaptap=True)


@pytest.mark.parametrize(
    "header", ["heaptap/heap_profile.h", "heaptap/heaptap.h", "perfetto/heap_profile.h"])
@pytest.mark.parametrize("standard", ["c99", "c11", "c++11", "c++20"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_header_compiles_alone(header, standard, compiler):
    result = run(
        tool(compiler), "-x", standard.rstrip("0123456789"), f"-std={standard}", "-fsyntax-only",
        "-Wall", "-Wextra", "-pedantic", f"-I{ROOT}/client/include", "-",
        stdin=f"#include <{header}>\n#include <{header}>\n",
    )
    assert result.stderr == ""


@pytest.mark.parametrize("flags", [[], ["-DHEAPTAP_DISABLE"], ["-D_Nullable=", "-D_Nonnull="]])
@pytest.mark.parametrize("standard", ["c99", "c2x", "c++11", "c++20"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_code_for_heapprofds_header_compiles(compiler, standard, flags):
    result = run(
        tool(compiler), "-x", "c++" if "++" in standard else "c", f"-std={standard}", *flags,
        "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT}/client/include",
        program_source("for_heapprofd.c"),
    )
    assert result.stderr == ""


def test_a_cxx_program_links_against_the_library():
    program = compile_program("three_heaps.c", libheaptap=True, compiler="g++")
    assert record(program).total("network@", "inuse_space") == 300 * 1000


def test_a_name_is_copied_and_has_1_to_63_bytes(program):
    profile = record(program, "names")
    assert profile.stdout == "empty 0, 64 bytes 0\n"
    assert profile.total("x" * 63 + "@", "inuse_space") == 10


def test_ids_count_from_1_until_255_heaps_exist(program):
    # The program's constructor has taken the first.
    ids = list(map(int, run(program, "many_heaps").stdout.split()))
    assert ids == list(range(2, 256)) + [0] * 46


def test_every_heap_that_got_an_id_is_profiled(program):
    profile = record(program, "many_heaps")
    ids = enumerate(map(int, profile.stdout.split()))
    registered = {f"heap.{number}" for number, heap in ids if heap}
    assert len(registered) >= 253
    assert profile.heaps == registered | {"early", "libc.malloc"}


def test_reports_are_false_without_a_session(program):
    assert run(program, "results").stdout.split() == ["00"] * 5


def test_reports_are_true_in_a_session_for_registered_heaps_only(program):
    profile = record(program, "results", options=["--exclude-heap", "libc.malloc"])
    assert profile.stdout.split() == ["11"] + ["00"] * 4
    assert profile.total("results", "alloc_space") == 10 + 1000


def test_a_sample_bypasses_the_sampler_and_is_not_weighted_again(program):
    profile = record(program, "results", interval="1G", options=["--seed", 1])
    assert profile.stdout.split()[0] == "01"
    assert profile.total("test@", "inuse_space") == 1000
    assert profile.total("test@", "inuse_objects") == 1


def test_block_ids_are_64_bits_per_heap_and_a_reused_one_replaces_its_block(program):
    profile = record(program, "block_ids")
    assert profile.total("first@", "alloc_space") == 5 * (100 + 10)
    assert profile.total("first@", "inuse_space") == 5 * 10
    assert profile.total("second@", "alloc_space") == 5 * (5 << 30)
    assert profile.total("second@", "inuse_space") == 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O2 -fPIC", "-Os -masm=intel", "-DHEAPTAP_NO_INLINE"])
def test_reports_and_their_sites_are_the_same_inline_or_not(compiler, flags):
    if "masm" in flags and platform.machine() != "x86_64":
        pytest.skip("that is x86-64's syntax")
    built = compile_program("reallocating.c", *flags.split(), libheaptap=True, compiler=compiler)
    samples = [each for each in record(built, "sampled").samples if each.labels["heap"] == "pool"]
    assert sum(sample.values["inuse_space"] for sample in samples) == 21107
    assert not any("AHeap" in sample.functions[0] for sample in samples)


def test_a_heap_works_before_main(program):
    assert record(program).total("early@before_main", "inuse_space") == 77


def test_the_enable_callback_has_run_once_when_registration_returns(program):
    profile = record(program, "callbacks", options=["--heap", "watched=12345", "--heap", "nested"])
    assert profile.stdout == "enabled 1, interval 12345\nchained 1, refused 1\n"
    assert profile.total("nested@on_enabled", "inuse_space") == 55


def test_the_enable_callback_does_not_run_for_a_heap_that_is_not_profiled(program):
    expected = "enabled 0, interval 0\nchained 1, refused 1\n"
    assert run(program, "callbacks").stdout == expected
    assert record(program, "callbacks", options=["--exclude-heap", "watched"]).stdout == expected


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_disable_callback_reaches_an_idle_process_when_the_session_ends(program, transport):
    profile = record(program, "outlive_session", options=["--transport", transport])
    assert profile.stdout == "during 1, after 0\n"

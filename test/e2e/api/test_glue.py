"""Reallocation, the C++ header and the Rust crate agree with their allocators' own counters."""

import re
import shutil
from pathlib import Path

import pytest

from harness import ROOT, compile_program, heaptap, record, run, tool
from installation import install, installed

STRICT = "-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"
CATALOGUE = ROOT / "docs/examples/catalogue.cc"


def heap_total(profile, heap, column, tag=None):
    return sum(sample.values[column] for sample in profile.samples
               if sample.labels["heap"] == heap and tag in (None, sample.labels.get("tag")))


def first_row(*options):
    return re.search(r"Top sites.*\n(.*)", heaptap("report", "profile.pb.gz", *options).stdout)[1]


@pytest.mark.parametrize("kind", ["sampled", "exact"])
def test_a_reallocation_may_move_grow_fail_or_free_while_its_id_is_reused(kind):
    profile = record(compile_program("reallocating.c", libheaptap=True), kind)
    expected = {"first": 100, "reuse": 7, "move": 1000 + 7, "grow_in_place": 20000, "fail": 0}
    assert {site: profile.total(site, "inuse_space") for site in expected} == expected
    assert heap_total(profile, "pool", "alloc_space") == 400 + 7 + 1000 + 20000
    assert profile.stdout == ("21107 0 1\n" if kind == "exact" else "0 0 0\n")


def test_the_cpp_example_has_what_its_pool_counted():
    profile = record(compile_program(CATALOGUE, *STRICT, libheaptap=True))
    counted = int(profile.stdout.split()[0])
    assert heap_total(profile, "catalogue.names", "alloc_space", tag="loading") == counted
    assert heap_total(profile, "catalogue.names", "inuse_space") == 0
    assert heap_total(profile, "catalogue.prices", "alloc_space") == 8000

    assert "load_names" in first_row("--heap", "*.names", "--metric", "allocated").partition("←")[0]
    own = heaptap("report", "profile.pb.gz", "--heap", "cat*", "--metric", "allocated",
                  "--format", "folded").stdout
    assert "load_names" in own and ";heaptap::" not in own


def test_containers_free_in_the_heap_that_they_allocated_in():
    profile = record(
        compile_program("containers.cc", *STRICT, "-O0", compiler="clang++", libheaptap=True))
    for heap in "first", "second":
        assert heap_total(profile, heap, "alloc_space") > 4000
        assert heap_total(profile, heap, "inuse_space") == 0


def test_disabled_the_cpp_example_needs_no_library():
    program = compile_program(CATALOGUE, *STRICT, "-O0", "-DHEAPTAP_DISABLE",
                              f"-I{ROOT}/client/include")
    assert "1000 items" in run(program).stdout


def test_the_crate_passes_its_tests_and_clippy_and_has_what_its_allocator_counted():
    root = install(Path("root").resolve())
    shutil.copytree(ROOT / "client/rust", "crate", ignore=shutil.ignore_patterns("target"))
    environment = {"PKG_CONFIG_PATH": installed(root, "heaptap.pc").parent}

    def cargo(command, *options):
        return run(tool("cargo"), command, "--offline", "--manifest-path", "crate/Cargo.toml",
                   *options, env=environment).stdout

    assert "2 passed" in cargo("test")
    cargo("clippy", "--all-targets", "--", "-Dwarnings")

    profile = record("crate/target/debug/examples/word_count")
    assert heap_total(profile, "rust", "alloc_space") == int(profile.stdout.split()[2])
    assert heap_total(profile, "rust", "inuse_space", tag="counting") == 0
    assert heap_total(profile, "rust", "alloc_space", tag="counting") > 20_000 * 8
    assert heap_total(profile, "index.pages", "inuse_space") == 49 * 4096
    assert "count_words" in first_row("--heap", "rust", "--metric", "allocated").partition("←")[0]

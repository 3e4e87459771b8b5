"""--allocator counts what a program's own allocator does. The programs give the arithmetic."""

import functools
import platform
import re
from pathlib import Path

import pytest

from custom_programs import build_odd
from daemon import read_line, start_session
from harness import compile_program, finish, heaptap, program_source, record, run, start, tool

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="hooks are for x86-64")

POOL = [
    "--allocator",
    "pool = pool_take(_, size), pool_give(_, block), pool_take_array(_, count, size),"
    "pool_take_padded(_,size), pool_resize(_,block,size), pool_take_or_jump(_,size),"
    "pool_take_oddly(_,_,_,_,_,_,_,_,size,_)",
    "--allocator",
    "slab=slab_take(_,size),slab_give(_,block)",
]

# Blocks allocated, bytes allocated and bytes live.
EXPECTED = {
    "pool@kept": (10, 1000, 1000),
    "pool@dropped": (20, 1000, 0),
    "pool@nested": (1, 300, 300),
    "pool@tail_called": (1, 700, 700),
    "pool@grown": (2, 1010, 1000),
    "pool@failed": (1, 64, 64),
    "pool@odd_arguments": (1, 900, 900),
    "pool@crowded": (1, 44, 0),
    "pool@in_two_heaps": (2, 532, 216),
    "slab@in_two_heaps": (2, 500, 200),
    "pool@after_jump": (2, 55, 55),
    "pool@in_thread": (3000, 24000, 12000),
    "pool@in_child": (1, 77, 77),
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return functools.cache(lambda compiler: build_odd(tmp_path_factory.mktemp("odd"), compiler))


def pool_library(*flags):
    return compile_program("custom_pool.c", "-DLIBRARY", "-shared", "-fPIC", *flags, output="p.so")


def figures(profile, site):
    kinds = "alloc_objects", "alloc_space", "inuse_space"
    return tuple(profile.total(site, kind) for kind in kinds)


def assert_exact(profile, expected=EXPECTED):
    assert {site: figures(profile, site) for site in expected} == expected
    in_pool = [blocks for site, (blocks, _, _) in EXPECTED.items() if site.startswith("pool@")]
    assert profile.total("pool@", "alloc_objects") == sum(in_pool)


@pytest.mark.parametrize("build", [
    "gcc -O0", "gcc -O2", "gcc -Os", "gcc -O2 -fcf-protection", "gcc -O2 -no-pie",
    "gcc -O2 -fpatchable-function-entry=5", "clang -O0", "clang -O2", "clang -O2 -gdwarf-4",
])
def test_every_call_counts_once_however_the_program_was_built(build):
    compiler, *flags = build.split()
    profile = record(compile_program("custom_pool.c", *flags, compiler=compiler), options=POOL)

    assert profile.stdout == "done\n" and "warning" not in profile.stderr
    assert_exact(profile)


def test_the_functions_may_be_in_a_stripped_library():
    host = compile_program("custom_pool.c", "-DHOST", pool_library("-s"))

    # With no DWARF, the floating-point arguments are left out.
    options = [word.replace("_,size,_)", "size)") for word in POOL]
    assert_exact(record(host, options=options))


@pytest.mark.parametrize("build", ["gcc -O0", "gcc -O2", "clang -O2", "gcc -O2 -DHOST"])
def test_a_running_process_is_counted_the_same(build):
    compiler, *flags = build.split()
    if "-DHOST" in flags:
        flags.append(pool_library())
    process = start(compile_program("custom_pool.c", *flags, compiler=compiler), "wait")
    assert read_line(process.stdout).strip() == "ready"

    session = start_session("-p", process.pid, *POOL)
    print(file=process.stdin, flush=True)
    assert read_line(process.stdout).strip() == "done"
    profile = session.stop()

    # A process that has ended holds nothing in a session's live figures.
    assert_exact(profile, {**EXPECTED, "pool@in_child": (1, 77, 0)})
    assert finish(process).returncode == 0


def test_a_function_that_reallocates_stands_for_a_free_only_if_it_is_alone():
    program = compile_program("custom_pool.c")
    alone = record(program, options=["--allocator=p=pool_resize(_,block,size)"])
    beside = record(program, options=["--allocator=p=pool_resize(_,block,size),pool_take(_,size)"])

    assert figures(alone, "p@grown") == (1, 1000, 1000)
    assert figures(beside, "p@grown") == (2, 1010, 0)
    assert "has allocated figures only" in beside.stderr
    assert "has allocated figures only" not in alone.stderr


def test_sqlite_s_allocator_is_called_as_often_as_callgrind_says():
    command = [tool("sqlite3"), ":memory:", "create table t(a); insert into t values (1), (2);"]
    run(tool("valgrind"), "--tool=callgrind", "--compress-strings=no", "--callgrind-out-file=calls",
        *command)
    calls = re.findall(r"^cfn=sqlite3_malloc(?:64)?\ncalls=(\d+)", Path("calls").read_text(), re.M)

    profile = record(*command, options=[
        "--allocator", "sqlite=sqlite3_malloc(size),sqlite3_malloc64(size),sqlite3_free(block)",
    ])
    assert profile.total("sqlite@", "alloc_objects") == sum(map(int, calls)) > 0
    assert profile.total("sqlite@", "inuse_space") == 0


def test_sampled_figures_are_unbiased_and_name_the_caller():
    profile = record(compile_program("custom_pool.c"), "many", interval=4096, options=POOL)

    # Four standard errors, of about 7,300 and 2,400 samples.
    assert profile.total("pool@many", "alloc_space") == pytest.approx(30_000_000, rel=0.05)
    assert profile.total("pool@many", "inuse_space") == pytest.approx(10_000_000, rel=0.08)
    assert all(sample.passes_through("main") for sample in profile.samples
               if sample.passes_through("many"))


@pytest.mark.parametrize("compiler, functions, allocated", [
    ("gcc", "weighted_take(_,size,_)", 300),
    ("gcc", "weighted_take(size)", 300),
    ("gcc", "labelled_take(_,size)", 400),
    ("gcc", "labelled_take(_,_,size)", 400),
    ("gcc", "spanned_take(_,_,_,_,_,_,_,size)", 500),
    ("gcc", "narrow_take(count,size)", 600),
    ("gcc", "pool_take(_,size),pool_alias(_,size)", 300),
    ("gcc", "twin_take(size)", 30),
    ("gcc", "second.c:twin_take(size)", 20),
    ("gcc", "private_take.constprop.0(size)", 700),
    ("clang", "private_take(_,size)", 700),
])
def test_arguments_are_found_where_the_compiler_put_them(odd, compiler, functions, allocated):
    profile = record(odd(compiler), options=["--allocator", f"p={functions}"])
    assert profile.total("p@", "alloc_space") == allocated


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx_functions_go_by_their_names_and_may_throw(compiler):
    program = compile_program("custom_classes.cc", "-std=c++17", compiler=compiler)
    profile = record(program, options=[
        "--allocator", "pool=memory::Pool::take(_,size), memory::Pool::give(void *)(_,block),"
        "_ZN6memory4Pool4giveEPvm(_,block,_), memory::Pool::take_named(_,_,_,size)",
        "--allocator", "slab=memory::Slab::take(_,size)",
    ])

    assert profile.stdout == "ran\n"
    assert figures(profile, "pool@after_exception") == (1, 7, 7)
    assert figures(profile, "pool@") == (6, 1427, 1127)
    assert profile.total("slab@use_slabs", "alloc_space") == 120

    overloaded = "p=memory::Pool::take(_,size),memory::Pool::give(_,block)"
    refusal = heaptap("record", "--allocator", overloaded, "--", program, status=125).stderr
    assert "'memory::Pool::give(void*, unsigned long)' or _ZN6memory4Pool4giveEPvm" in refusal


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_a_rust_function_goes_by_its_path(flags):
    run(tool("rustc"), "-O", "-g", *flags, program_source("custom_bump.rs"))
    profile = record("./custom_bump", options=["--allocator=p=custom_bump::Bump::take(_,_,size)"])
    assert profile.total("p@", "alloc_space") == 300


@pytest.mark.parametrize("debugging", ["-g", "-g0"])
def test_a_large_argument_on_the_stack_arrives_whole(debugging):
    Path("a.c").write_text("""
        #include "site.h"
        struct wide { long words[30]; };
        SITE void *take(long size, struct wide wide) { return (char *)wide.words[29] + size; }
        int main(void) { return take(5, (struct wide){.words[29] = 7}) != (void *)12; }""")
    program = compile_program(Path("a.c"), debugging)
    profile = record(program, options=["--allocator", "wide=take(size)"])
    assert profile.total("main", "alloc_space") == 5

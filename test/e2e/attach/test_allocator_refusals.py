"""What --allocator refuses before anything runs, and what it warns of."""

import platform
from pathlib import Path

import pytest

from custom_programs import build_odd
from harness import compile_program, heaptap, run, tool

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="hooks are for x86-64")


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return build_odd(tmp_path_factory.mktemp("odd"), "gcc")


def refusal(*arguments):
    result = heaptap("record", *arguments, status=125)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1), result.stderr
    assert not list(Path().glob("*.heaptap"))
    return result.stderr


def warnings(spec, program, *options):
    lines = heaptap("record", *options, "--allocator", spec, "--", program).stderr.splitlines()
    return [line for line in lines if line.startswith("heaptap: warning")]


@pytest.mark.parametrize("specs, cause", [
    ([""], "must start with a name for the heap"),
    (["take(size)"], "must start with a name for the heap"),
    ([" =take(size)"], "must start with a name for the heap"),
    (["p="], "a function is missing"),
    (["p=take(size),"], "a function is missing"),
    (["p=take,give(block)"], "'take' must end with its arguments"),
    (["p=take(size)x"], "'take(size)x' must end with its arguments"),
    (["p=take(size,give(block)"], "not in pairs"),
    (["p=take)size("], "not in pairs"),
    (["p=take(size) give(block)"], "lacks a comma"),
    (["p=(size)"], "needs a function's name"),
    (["p=take()"], "take needs a size if it allocates, or a block"),
    (["p=take(_,len)"], "argument 2 of take is 'len'"),
    (["p=take(size,)"], "argument 2 of take is ''"),
    (["p=take(size,size)"], "call one count"),
    (["p=take(count)"], "has a count but no size"),
    (["p=take(" + "_," * 38 + "size)"], "more than 38 arguments"),
    (["p=give(block)"], "no function of the heap p allocates"),
    (["p=take(size),take(_,size)"], "take is given twice"),
    (["p=take(size)", "q=take(size)"], "take is given twice"),
    (["p=take(size)", "p=other(size)"], "the heap p is given twice"),
    (["libc.malloc=take(size)"], "one of heaptap's own heaps"),
    (["mmap=take(size)"], "one of heaptap's own heaps"),
    (["p" * 64 + "=take(size)"], "more than 63 bytes"),
    ([f"p{i}=take{i}(size)" for i in range(13)], "may be given 12 times"),
    (["p=" + ",".join(f"take{i}(size)" for i in range(225))], "at most 224 functions"),
])
def test_a_malformed_option_is_refused_with_its_fault(specs, cause):
    assert cause in refusal(*(f"--allocator={spec}" for spec in specs), "--", "echo", "ran")


@pytest.mark.parametrize("functions, cause", [
    ("pool_tkae(_,size)", "(did you mean pool_take?)"),
    ("other.c:twin_take(size)", "no symbol table shows a function twin_take in other.c"),
    ("bump(size)", "bump was inlined wherever"),
    ("private_take(_,size)", "replaced private_take with private_take.constprop.0"),
    ("indirect_take(size)", "is an indirect function"),
    ("tight_take(size)", "no room for a jump"),
    ("sizeless_take(size)", "it has no size"),
    ("pool_take(size)", "would be 'pool', which is a pointer"),
    ("pool_take(_,size,_)", "has 2 arguments, not 3"),
    ("pool_take(_,size),pool_give(block)", "a later argument looks more like one"),
    ("pool_take(_,size),pool_give(_,block,size)", "if it frees, write _ for its size"),
    ("pool_take(_,size),pool_alias(block,_)", "are the same code"),
    ("span_take(size)", "returns a struct"),
    ("store_take(_,size)", "returns an integer of less than 64 bits"),
    ("weighted_take(_,size)", "can be counted in two ways"),
])
def test_a_function_that_cannot_be_as_described_is_refused(odd, functions, cause):
    assert cause in refusal("--allocator", f"p={functions}", "--", odd)


def test_a_stripped_program_is_said_to_be_so_and_works_with_its_debug_file(odd):
    Path("debug").mkdir()
    run(tool("objcopy"), "--only-keep-debug", odd, "debug/bare.debug")
    run(tool("strip"), odd, "-o", "bare")
    spec = "p=pool_take(_,size),inlined_give(block)"

    assert "the program is stripped" in refusal("--allocator", spec, "--", "./bare")
    assert "was also inlined" in warnings(spec, "./bare", "--debug-dir", "debug")[0]


def test_a_symbol_that_lies_outside_its_file_s_code_is_no_function(odd):
    run(tool("objcopy"), "--add-symbol", f"far_take={7 << 48},function,global", odd, "damaged")
    assert "no function far_take" in refusal("--allocator", "p=far_take(size)", "--", "./damaged")


def test_an_inlined_free_is_said_to_cause_false_leaks(odd):
    [warning] = warnings("p=pool_take(_,size),inlined_give(block)", odd)
    assert "inlined_give was also inlined, as in main" in warning and "seem to leak" in warning


def test_inlining_into_another_function_of_the_heap_loses_nothing_and_is_no_warning(odd):
    assert "will be missing" in warnings("p=wrapped_take(size)", odd)[0]
    assert warnings("p=wrapped_take(size),wrapping_take(count,size)", odd) == []


def test_functions_that_share_a_name_are_listed_unless_one_is_picked(odd):
    assert "(in custom_odd.c, second.c)" in warnings("p=twin_take(size)", odd)[0]
    assert warnings("p=second.c:twin_take(size)", odd) == []


def test_without_dwarf_a_possible_sized_free_is_pointed_out(odd):
    run(tool("strip"), "--strip-debug", odd, "-o", "plain")
    [warning] = warnings("p=pool_take(_,size),pool_give(_,block,size)", "./plain")
    assert "taken to reallocate" in warning


def test_a_script_a_static_program_and_a_missing_library_are_refused():
    script = Path("script")
    script.write_text("#!/bin/sh\necho ran\n")
    script.chmod(0o755)
    static = compile_program("one_block.c", "-static", output="static")
    library = compile_program("custom_pool.c", "-DLIBRARY", "-shared", "-fPIC", output="gone.so")
    host = compile_program("custom_pool.c", "-DHOST", library)
    library.unlink()

    for program, cause in ("./script", "a script"), (static, "statically"), (host, "gone.so"):
        assert cause in refusal("--allocator", "p=pool_take(_,size)", "--", program)


def test_a_missing_command_fails_as_it_does_without_the_option():
    heaptap("record", "--allocator", "p=take(size)", "--", "no-such-command", status=127)


def test_exec_refuses_the_option_and_names_the_command_that_takes_it():
    result = heaptap("exec", "--allocator", "p=take(size)", "--", "true", status=125)
    assert "heaptap record -p" in result.stderr


def test_a_command_gets_no_hooks_from_an_outer_record():
    result = heaptap("record", "--", "env", env={"HEAPTAP_ALLOCATORS": "00"})
    assert "LD_PRELOAD" in result.stdout and "HEAPTAP_ALLOCATORS" not in result.stdout

"""The symbolizer's answers, against llvm-symbolizer's and binutils'."""

import json
import os
import random
import re
import shutil
from collections import namedtuple
from pathlib import Path

import pytest

from harness import BUILD, compile_program, finish, program_source, run, start, tool
from named_program import build_id

SYMBOLIZE = BUILD / "test/e2e/symbolize_tool"
Frame = namedtuple("Frame", "function symbol file line")


def build(*flags, compiler="gcc", output="sample"):
    source = "symbols_sample.cc" if compiler.endswith("++") else "symbols_sample.c"
    return compile_program(source, "-Wl,--build-id", *flags, compiler=compiler, output=output)


def extents(path, *flags):
    """(start, end, name) for each function in the symbol table."""
    rows = re.findall(r"^(\w+) (\w+) [TtWw] ([^@\n]+)", run("nm", "-S", *flags, path).stdout, re.M)
    return [(int(start, 16), int(start, 16) + int(size, 16), name) for start, size, name in rows]


def code(path, pattern=""):
    """Every address in the functions whose symbols match."""
    matching = [extent for extent in extents(path) if re.search(pattern, extent[2])]
    addresses = sorted({address for start, end, _ in matching for address in range(start, end)})
    assert addresses
    return addresses


def queries(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def parse(output):
    answers = [[]]
    for line in output.split("\n")[:-1]:
        if line:
            function, symbol, file, number = line.split("\t")
            answers[-1].append(Frame(function, symbol, file, int(number)))
        else:
            answers.append([])
    return answers[:-1]


def symbolize(path, addresses, *folders, identity=None, offers=None):
    script = f"module {identity or build_id(path)} {path}\n"
    script += "".join(f"offer {offer}\n" for offer in ([path] if offers is None else offers))
    return parse(run(SYMBOLIZE, *folders, stdin=script + queries(addresses)).stdout)


def functions(answers):
    return {frame.function for frames in answers for frame in frames}


def place(file, line):
    return (os.path.normpath(file), line) if line else None


def assert_agrees_with_llvm(path, addresses, twin=None):
    """`twin` has the same code, with DWARF in a form that llvm-symbolizer reads fully."""
    options = ["--output-style=JSON", "--no-demangle", f"--obj={twin or path}"]
    output = run(tool("llvm-symbolizer"), *options, stdin=queries(addresses)).stdout
    answers = symbolize(path, addresses)
    symbols = extents(path)

    for address, ours, line in zip(addresses, answers, output.splitlines(), strict=True):
        theirs = json.loads(line)["Symbol"]
        assert [place(frame.file, frame.line) for frame in ours] == [
            place(frame["FileName"], frame["Line"]) for frame in theirs
        ], hex(address)
        assert [frame.symbol for frame in ours[:-1]] == [
            frame["FunctionName"] for frame in theirs[:-1]
        ], hex(address)
        assert ours[-1].symbol in {name for start, end, name in symbols if start <= address < end}
    assert max(map(len, answers)) >= 3
    return answers


def separate(program, debug_file, *flags):
    """Moves the symbols and DWARF to `debug_file`. Returns addresses and their right answers."""
    addresses = code(program, "main|cloned")
    expected = symbolize(program, addresses)
    assert {"main", "cloned", "inner"} <= functions(expected)

    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    run("objcopy", "--strip-all", *flags, program)
    return addresses, expected


def in_build_id_folder(program):
    identity = build_id(program)
    return Path(f"debug/.build-id/{identity[:2]}/{identity[2:]}.debug")


@pytest.mark.parametrize(
    "command",
    [
        "gcc -gdwarf-5",
        "gcc -gdwarf-4 -no-pie -fuse-ld=lld",
        "gcc -gdwarf64",
        "gcc -flto",
        "gcc -gz=zlib",
        "gcc -gz=zlib-gnu",
        "gcc -shared -fPIC",
        "g++ -gdwarf-5",
        "g++ -gdwarf-4 -flto",
        "clang -gdwarf-4 -no-pie",
        "clang -gdwarf-5 -gz -fuse-ld=lld",
        "clang -flto=thin -fuse-ld=lld",
        "clang++ -gdwarf-5",
        "clang++ -flto -fuse-ld=lld -ffunction-sections -Wl,--gc-sections",
    ],
)
def test_frames_agree_with_llvm(command):
    compiler, *flags = command.split()
    program = build(*flags, compiler=compiler)
    assert_agrees_with_llvm(program, code(program, "main|cloned|^_Z"))


def test_sections_that_zstd_compressed_give_the_same_frames():
    program = build(compiler="g++")
    addresses = code(program, "main|cloned|^_Z")
    run("objcopy", "--compress-debug-sections=zstd", program, "packed")

    assert "ZSTD" in run("readelf", "-t", "packed").stdout
    assert symbolize("packed", addresses) == assert_agrees_with_llvm(program, addresses)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["gcc", "g++", "clang", "clang++"])
def test_split_dwarf_gives_the_frames_of_whole_dwarf(compiler, version):
    # Another unit comes first, so that ours does not start the shared tables.
    sources = ["symbols_sample.c", "symbols_sample.cc" if "++" in compiler else "symbols_sample.c"]
    for name, flags in (("whole", []), ("split", ["-gsplit-dwarf"])):
        command = [tool(compiler), "-O2", "-g", f"-gdwarf-{version}", *flags, "-c"]
        renames = ["-Dmain=first", "-Dkept=held", "-Ddiscarded=unused", "-xc"]
        run(*command, *renames, program_source(sources[0]), "-o", f"{name}0.o")
        run(*command, program_source(sources[1]), "-o", f"{name}1.o")
        run(compiler, f"{name}0.o", f"{name}1.o", "-o", name)

    assert_agrees_with_llvm("split", code("split", "main|first|cloned|^_Z"), twin="whole")


@pytest.mark.parametrize("replacement", ["stale", "fifo"])
def test_a_wrong_dwo_file_costs_the_inlined_frames(replacement):
    program = build("-gsplit-dwarf")
    [dwo] = Path().glob("*.dwo")
    dwo.unlink()
    if replacement == "fifo":
        os.mkfifo(dwo)
    else:
        build("-gsplit-dwarf", "-Dinner=other", output="other")
        next(Path().glob("*.dwo")).rename(dwo)

    assert functions(symbolize(program, code(program, "^main$"))) == {"main"}


def test_names_that_dwz_moved_to_a_shared_file_are_found():
    program = build(compiler="g++")
    shutil.copy(program, "twin")
    shutil.copy(program, "sibling")
    run(tool("dwz"), "-m", "shared.debug", program, "sibling")
    addresses = code(program, "^_Z")

    answers = assert_agrees_with_llvm(program, addresses, twin="twin")
    assert answers == symbolize("twin", addresses)

    os.unlink("shared.debug")
    assert functions(symbolize(program, addresses)) < functions(answers)


def test_rust_names_are_demangled_without_hashes():
    source = program_source("symbols_sample.rs")
    run(tool("rustc"), "-g", "-O", source, "-o", "default")
    run("rustc", "-g", "-O", "-Csymbol-mangling-version=v0", source, "-o", "v0")

    for program in ("default", "v0"):
        names = functions(assert_agrees_with_llvm(program, code(program, "shop.*sell")))
        assert {"symbols_sample::shop::sell", "symbols_sample::shop::stock"} <= names
        assert not [name for name in names if re.search(r"^_[RZ]|[0-9a-f]{16}", name)]


@pytest.mark.parametrize("flags", [[], ["-flto"]])
def test_private_inlined_cxx_functions_are_qualified(flags):
    program = build(*flags, compiler="g++")
    names = functions(symbolize(program, code(program, "sell")))

    assert {"shop::sell(int, char const*)", "shop::(anonymous namespace)::Till::ring"} <= names
    assert [name for name in names if re.fullmatch(r"shop::sell.*::\{lambda\}::operator\(\)", name)]


def test_clones_and_cold_parts_are_one_function():
    program = build()
    outermost = [frames[-1] for frames in symbolize(program, code(program, "cloned"))]

    symbols = {frame.symbol for frame in outermost}
    assert symbols == {"cloned.constprop.0", "cloned.constprop.0.cold"}
    assert {frame.function for frame in outermost} == {"cloned"}


def test_libc_functions_have_their_public_names():
    libc = os.path.realpath(run("cc", "-print-file-name=libc.so.6").stdout.strip())
    starts = {name: start for start, _, name in extents(libc, "-D")}
    names = ["strdup", "fopen", "malloc", "calloc", "free", "getdelim", "__libc_start_main"]

    answers = symbolize(libc, [starts[name] for name in names])
    assert [frames[-1].function for frames in answers] == names


def test_a_stripped_library_names_its_exports_and_nothing_else():
    library = build("-shared", "-fPIC")
    exported, private = code(library, "^main$"), code(library, "cloned")
    run("strip", library)

    assert functions(symbolize(library, exported)) == {"main"}
    assert not any(symbolize(library, [0, exported[-1] + 1, *private, 2**64 - 1]))


def test_a_discarded_function_lends_its_lines_to_no_other():
    program = build("-DLARGE_UNUSED_FUNCTION", "-ffunction-sections", "-Wl,--gc-sections")
    source = program_source("symbols_sample.c").read_text().splitlines()
    answers = symbolize(program, code(program, "main|cloned"))

    assert functions(answers) == {"main", "cloned", "outer", "inner"}
    assert not [frames for frames in answers if "TEN" in source[frames[0].line - 1]]


@pytest.mark.parametrize("offered", [True, False])
@pytest.mark.parametrize("name", [None, "debug/sample", "debug/sample.debug"])
def test_a_debug_folder_is_searched_by_build_id_and_by_name(name, offered):
    program = build()
    addresses, expected = separate(program, name or in_build_id_folder(program))

    assert not any(symbolize(program, addresses))
    assert symbolize(program, addresses, "debug", offers=None if offered else []) == expected


@pytest.mark.parametrize("path", ["linked", ".debug/linked", "debug/linked"])
@pytest.mark.parametrize("style", ["sha1", "none"])
def test_a_debug_link_is_followed(path, style):
    program = build(f"-Wl,--build-id={style}")
    addresses, expected = separate(program, path, f"--add-gnu-debuglink={path}")

    assert symbolize(program, addresses, "debug") == expected


def test_a_debug_link_with_the_wrong_checksum_is_not():
    program = build("-Wl,--build-id=none")
    addresses, _ = separate(program, "linked", "--add-gnu-debuglink=linked")
    with open("linked", "ab") as file:
        file.write(b"\0")

    assert not any(symbolize(program, addresses))


def test_a_file_with_another_build_id_gives_no_names():
    program, other = build(), build("-Dcloned=impostor", output="other")
    addresses, identity = code(program, "cloned"), build_id(program)
    in_build_id_folder(program).parent.mkdir(parents=True)
    shutil.copy(other, in_build_id_folder(program))
    shutil.copy(other, "debug/sample")

    assert not any(symbolize(program, addresses, "debug", offers=[other]))
    assert not any(symbolize(other, addresses, identity="-"))
    names = functions(symbolize(program, addresses, identity=identity, offers=[other, program]))
    assert names == {"cloned", "outer", "inner"}


def test_fifos_in_place_of_files_do_not_block():
    program = build()
    addresses, _ = separate(program, "linked", "--add-gnu-debuglink=linked")
    os.unlink("linked")
    os.mkfifo("linked")

    assert not any(symbolize(program, addresses, offers=["linked", program]))


@pytest.mark.parametrize("change", ["delete", "truncate", "overwrite"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_file_that_changes_while_held_gives_right_names_or_none(change, is_loaded):
    program = build("-Wl,--build-id=none")
    other = build("-Wl,--build-id=none", "-Dcloned=impostor", output="other")
    addresses = code(program, "cloned")
    expected = symbolize(program, addresses)

    process = start(SYMBOLIZE)
    process.stdin.write(f"module - {program}\noffer {program}\n")
    process.stdin.write(queries(addresses[:is_loaded]) + "sync\n")
    process.stdin.flush()
    assert "done\n" in process.stdout
    if change == "delete":
        program.unlink()
    else:
        program.write_bytes(other.read_bytes() if change == "overwrite" else b"")

    result = finish(process, queries(addresses))
    assert result.returncode == 0
    assert parse(result.stdout) == (
        expected if is_loaded or change == "delete" else [[]] * len(addresses)
    )


@pytest.mark.parametrize("command", ["gcc", "gcc -gz", "g++", "clang -gsplit-dwarf"])
def test_damaged_files_cost_only_names(command):
    compiler, *flags = command.split()
    program = build("-Wl,-z,noseparate-code", *flags, compiler=compiler)
    files = [program, *Path().glob("*.dwo")]
    originals = [file.read_bytes() for file in files]
    script = f"module {build_id(program)} {program}\noffer {program}\n"
    script += queries(code(program, "main|cloned|sell")[::16]) + "sync\n"

    process = start(SYMBOLIZE)
    generator = random.Random(command)
    outcomes = set()
    for _ in range(int(os.environ.get("HEAPTAP_MUTATIONS", 750))):
        for file, original in zip(files, originals):
            file.write_bytes(mutate(original, generator))
        process.stdin.write(script)
        process.stdin.flush()
        outcomes.add(read_until_done(process))

    result = finish(process)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(outcomes) > 2


def mutate(original, generator):
    if generator.random() < 0.05:
        return original[: generator.randrange(len(original))]

    damaged = bytearray(original)
    for _ in range(generator.choice([1, 4, 16, 64])):
        byte = generator.choice([0, 1, 0x7F, 0x80, 0xFF, generator.randrange(256)])
        damaged[generator.randrange(len(damaged))] = byte
    return damaged


def read_until_done(process):
    lines = []
    while (line := process.stdout.readline()) != "done\n":
        assert line, process.stderr.read()
        lines.append(line)
    return "".join(lines)

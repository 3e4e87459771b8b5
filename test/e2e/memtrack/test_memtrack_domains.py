"""tracemalloc's C calls, and the library that holds them."""

import re

import pytest

from harness import BUILD, ROOT, compile_program, record, run, tool
from memtrack import LIBRARIES, program_fixture, scenarios

program = program_fixture("memtrack_domains.c", "-rdynamic")
HEADERS = [ROOT / f"client/include/heaptap/{name}.h" for name in ("track", "named", "checker")]


@pytest.mark.parametrize("scenario", scenarios("memtrack_domains.c"))
def test_rule(program, scenario):
    assert run(program, scenario).stdout == "done\n"


def test_a_domain_is_a_heap_whose_stacks_start_at_the_call(program):
    profile = record(program, "tracking_again_replaces_size_and_stack")
    live = {
        sample.functions[0]: sample.values["inuse_space"]
        for sample in profile.samples
        if sample.labels["heap"] == "domain.7"
    }
    assert live == {"first_site": 0, "second_site": 30}


def test_the_static_library_works():
    program = compile_program(
        "memtrack_domains.c", "-rdynamic", f"-I{ROOT}/client/include",
        LIBRARIES / "libheaptap-memtrack.a", BUILD / "client/libheaptap.a",
    )
    assert run(program, "tracking_again_replaces_size_and_stack").stdout == "done\n"


def test_the_static_library_exports_only_what_its_headers_declare():
    declared = re.findall(r"^\w.*?(\w+)\(", "".join(h.read_text() for h in HEADERS), re.M)
    library = LIBRARIES / "libheaptap-memtrack.a"
    symbols = run(tool("nm"), "--extern-only", "--defined-only", library).stdout
    assert set(re.findall(r"^\w+ \w (\w+)$", symbols, re.M)) == set(declared)


@pytest.mark.parametrize("language", [["c", "-std=c99"], ["c++", "-std=c++11"]])
def test_each_header_stands_alone(language):
    run(
        tool("cc"), "-x", *language, "-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror",
        f"-I{ROOT}/client/include", *HEADERS, HEADERS[0].with_name("ucx_memtrack.h"),
    )

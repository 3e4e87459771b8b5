"""The package `heaptap`: its tracemalloc, snapshots and tags, and installing it with pip."""

import json
import math
import re
from pathlib import Path

import pytest

import snapshots
from harness import ROOT, record, run
from pythons import INTERPRETERS, Python, line_of


@pytest.fixture(params=INTERPRETERS)
def python(request):
    return Python(request.param)


def test_cpythons_own_tests_of_the_engine_pass(python):
    python.need("test.test_tracemalloc")
    result = python.run("""
        import unittest, heaptap.tracemalloc
        from test import test_tracemalloc
        test_tracemalloc.tracemalloc = heaptap.tracemalloc
        unittest.main(test_tracemalloc, argv=["", "-v", "TestTracemallocEnabled", "TestCAPI"])
    """, status=None)

    outcomes = dict(re.findall(r"^(test_\w+) .* \.\.\. (\w+)", result.stderr, re.MULTILINE))
    assert len(outcomes) >= 19 and f"Ran {len(outcomes)} tests" in result.stderr
    # docs/python.md gives the reason.
    minor = int(python.run("\nprint(sys.version_info.minor)").stdout)
    may_fail = {"test_new_reference"} if minor < 13 else set()
    assert {name for name in outcomes if outcomes[name] != "ok"} <= may_fail, result.stderr


def test_it_agrees_with_the_standard_module_line_by_line(python):
    script = """
        import json, zlib, {module} as engine
        class Point:
            pass
        def site():
            text = [str(number) * 20 for number in range(1000, 2000)]
            grown = bytearray()
            for _ in range(1000):
                grown += b"0123456789"
            raw = zlib.compressobj()  # PyMem_RawMalloc
            return text, grown, raw
        site()
        engine.start(2)
        before = engine.take_snapshot()
        kept = site()
        after = engine.take_snapshot().filter_traces([engine.Filter(True, __file__)])
        print(json.dumps(sorted(
            (str(each.traceback[-1]), each.size_diff, each.count_diff)
            for each in after.compare_to(before, "traceback") if each.size_diff > 5000
        )))
    """
    ours, standard = (json.loads(python.run(script.format(module=module)).stdout)
                      for module in ("heaptap.tracemalloc", "tracemalloc"))

    assert len(standard) == 3
    # Which list objects come from a free list differs.
    assert ours == [[line, pytest.approx(size, abs=64), pytest.approx(count, abs=1)]
                    for line, size, count in standard]


def test_numpy_is_traced_even_if_it_was_imported_first(python):
    python.need("numpy")
    result = python.run("""
        import numpy
        from heaptap import tracemalloc
        tracemalloc.start()
        kept = numpy.zeros(1000)
        numpy.zeros(5000)
        domain = tracemalloc.DomainFilter(True, numpy.lib.tracemalloc_domain)
        for trace in tracemalloc.take_snapshot().filter_traces([domain]).traces:
            print(trace.size, trace.traceback[0].lineno)
    """)

    assert result.stdout == f"8000 {line_of('kept =')}\n"


def test_an_instance_and_a_file_name_that_is_not_utf8_are_found(python):
    python.run("""
        from heaptap import tracemalloc
        class Point:
            pass
        tracemalloc.start()
        exec(compile("point = Point()", "caf\\udce9.py", "exec"))
        assert tracemalloc.get_object_traceback(point)[0].filename == "caf\\udce9.py"
    """)


def test_lines_are_right_under_a_trace_function_and_with_no_line_table(python):
    python.run("""
        from heaptap import tracemalloc
        def site():
            size = 1000
            return bytes(size)
        def line(code):
            return tracemalloc.get_object_traceback(eval(code))[0].lineno
        def follow(*event):
            return follow
        tracemalloc.start()
        assert line(site.__code__.replace(co_linetable=b"")) == 0
        sys.settrace(follow)
        assert line(site.__code__) == site.__code__.co_firstlineno + 2
    """)


def test_a_failed_reallocation_keeps_the_trace(python):
    python.run("""
        from ctypes import c_size_t, c_void_p, pythonapi as api
        from heaptap import tracemalloc
        api.PyMem_Malloc.restype = api.PyMem_Realloc.restype = c_void_p
        tracemalloc.start()
        block = api.PyMem_Malloc(c_size_t(1_000_000))
        assert api.PyMem_Realloc(c_void_p(block), c_size_t(1 << 62)) is None
        assert 1_000_000 in [trace.size for trace in tracemalloc.take_snapshot().traces]
    """)


def test_sampled_traces_estimate_the_bytes_and_go_when_freed(python):
    result = python.run("""
        from heaptap import tracemalloc
        kept = [None] * 200_000
        tracemalloc.start(interval=4096)
        for index in range(len(kept)):
            kept[index] = bytes(100 - 33)
        print(tracemalloc.get_traced_memory()[0], len(tracemalloc.take_snapshot().traces))
        kept.clear()
        print(tracemalloc.get_traced_memory()[0])
    """)

    estimate, samples, left = map(int, result.stdout.split())
    total = 200_000 * 100
    # Seven standard deviations: wrong by chance once in 10^11 runs.
    assert abs(estimate - total) < 7 * math.sqrt(total * 4096)
    assert samples == pytest.approx(total / 4096, rel=0.15)
    assert left < total / 100


def test_both_engines_can_run_and_stop_in_either_order(python):
    python.run("""
        import tracemalloc as standard
        from heaptap import tracemalloc as ours
        def sees(engine):
            return engine.get_object_traceback(bytes(1000)) is not None
        ours.start()
        assert sees(ours) and sees(standard)
        standard.stop()
        assert sees(ours) and not sees(standard)
        standard.start()
        ours.stop()
        assert not sees(ours) and sees(standard)
        ours.start()
    """, "-X", "tracemalloc", "-X", "dev")


@pytest.mark.parametrize("call, complaint", [
    ("tracemalloc.start(0)", "ValueError: the number of frames"),
    ("tracemalloc.start(interval=0)", "ValueError: the interval must be"),
    ("heaptap.tag(5)", "TypeError: tag() argument must be str"),
    ("heaptap.snapshot('a\\0b')", "ValueError: embedded null"),
])
def test_bad_arguments_are_refused(call, complaint):
    script = f"\nimport heaptap; from heaptap import tracemalloc; {call}"

    assert complaint in Python(INTERPRETERS[0]).run(script, status=1).stderr


def tags_by_megabytes(profile):
    return {sample.values["inuse_space"] // 1_000_000: sample.labels.get("tag")
            for sample in profile.samples
            if sample.labels["heap"] == "python" and sample.values["inuse_space"] >= 1_000_000}


def test_tags_and_snapshots_reach_the_recording_and_traces_do_not(python):
    profile = python.record("""
        import os, heaptap, heaptap.tracemalloc
        heaptap.tracemalloc.start()
        with heaptap.tag("outer"):
            try:
                with heaptap.tag("inner"):
                    first = bytes(1_000_000)
                    raise KeyError
            except KeyError:
                second = bytes(2_000_000)
        third = bytes(3_000_000)
        assert heaptap.snapshot("loaded")
        os._exit(0)
    """, interval="16k", options=("-o", "out.heaptap"))

    assert tags_by_megabytes(profile) == {1: "inner", 2: "outer", 3: None}
    assert "loaded" in snapshots.named("out.heaptap")
    assert profile.heaps == {"python", "libc.malloc"}


def test_tagged_blocks_may_end_in_any_order(python):
    profile = python.record("""
        import os, heaptap
        def task(name):
            with heaptap.tag(name):
                yield
        early, late = task("early"), task("late")
        next(early), next(late)
        early.close()
        first = bytes(1_000_000)
        late.close()
        second = bytes(2_000_000)
        os._exit(0)
    """, interval="16k")

    assert tags_by_megabytes(profile) == {1: "late", 2: None}


def test_a_snapshot_with_no_session_says_so(python):
    assert python.run("\nimport heaptap; print(heaptap.snapshot('idle'))").stdout == "False\n"


def test_pip_installs_a_typed_package_that_stands_alone():
    python = Python(INTERPRETERS[0])
    python.need("setuptools, wheel, pip")
    source = ROOT / "client/python"
    files_before = set(source.rglob("*"))
    run(python.path, "-m", "venv", "--without-pip", "--system-site-packages", "venv")
    run("venv/bin/python", "-m", "pip", "install", "--no-build-isolation", "--no-index",
        "--no-cache-dir", source, env={"CFLAGS": "-O0 -g0"})

    script = "import heaptap; kept = bytes(1_000_000); print(heaptap.__file__)"
    profile = record("venv/bin/python", "-c", script, interval="16k")
    package = Path(profile.stdout.strip()).parent
    assert Path("venv").resolve() in package.parents
    assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
    assert profile.total("python@<module>", "alloc_space") >= 1_000_000
    assert set(source.rglob("*")) == files_before
    (entry_points,) = package.parent.glob("heaptap-*/entry_points.txt")
    assert "[pytest11]\nheaptap.pytest = heaptap.pytest" in entry_points.read_text()

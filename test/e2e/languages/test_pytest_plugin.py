"""The markers max_peak and max_retained."""

import re
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import HEAPTAP, run
from pythons import FOLDER, INTERPRETERS, Python, line_of, write_script

PRELUDE = "import pytest; peak, retained = pytest.mark.max_peak, pytest.mark.max_retained\n"


@pytest.fixture(params=INTERPRETERS)
def python(request):
    python = Python(request.param)
    python.need("pytest")
    return python


def failures(python, text, *options, launcher=()):
    """Runs a suite, and gives each test's failure or error, or "" if it had none."""
    write_script(PRELUDE + textwrap.dedent(text))
    result = run(
        *launcher, python.path, "-m", "pytest", "-p", "heaptap.pytest", "--strict-markers",
        "-Werror", "--junit-xml=out.xml", *options, "script.py",
        env={"PYTHONPATH": FOLDER, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}, status=None,
    )
    assert result.returncode in (0, 1), result.stdout + result.stderr
    return {case.get("name"): "".join(case.itertext())
            for case in ElementTree.parse("out.xml").iter("testcase")}


def rows(failure):
    return re.findall(r"^ *(\S+ \w+)  (script.py:.*)", failure, re.MULTILINE)


def test_the_limits_fall_where_the_standard_tracemalloc_puts_the_figures(python):
    python.need("numpy")
    found = failures(python, """
        import gc, numpy, tracemalloc
        kept = [None]
        def work():
            scratch = numpy.ones(500_000), bytes(1_000_000)
            kept[0] = numpy.ones(100_000), [str(n) for n in range(1000, 3000)]
        def measure():
            work()
            gc.collect()
            tracemalloc.start()
            work()
            gc.collect()
            return tracemalloc.get_traced_memory()
        LEFT, PEAK = measure()
        tracemalloc.stop()

        @peak(PEAK)
        @retained(LEFT)
        def test_at(): work()
        @peak(PEAK - 500)  # pytest leaves a few objects on the free lists, which neither sees
        def test_peak(): work()
        @retained(LEFT - 1)
        def test_left(): work()

        @pytest.fixture
        def standard():
            tracemalloc.start(5)
            yield
            assert tracemalloc.get_object_traceback(kept[0][1][0])
        @peak(PEAK)
        @retained(LEFT)
        def test_beside(standard): work()
        @retained(LEFT - 100)
        def test_left_beside(standard): work()
    """)

    failed = [name for name in found if found[name].startswith("the test ")]
    assert failed == ["test_peak", "test_left", "test_left_beside"], found
    assert found["test_at"] == found["test_beside"] == ""
    assert rows(found["test_left"])[0] == (
        "781 KiB",
        f"script.py:{line_of('100_000')} in work, via numpy ← script.py:{line_of('test_left')}",
    )


SUITE = """
    import json, threading
    kept = []
    def early():
        return bytes(3 << 20)
    def late():
        kept.append(json.loads('"%s"' % ("x" * (1 << 20))))

    @peak("1M")
    def test_peak():
        first = bytes(2 << 20)
        early()
        late()

    @retained("512 KiB")
    def test_thread():
        thread = threading.Thread(target=late)
        thread.start(), thread.join()

    @peak(0)
    @retained(0)
    def test_nothing(): pass
"""


@pytest.mark.parametrize("way", ["alone", "xdist", "session"])
def test_a_failure_names_the_lines_that_held_the_memory(python, way):
    if way == "xdist":
        python.need("xdist")
    found = failures(
        python, SUITE, *(["-p", "xdist.plugin", "-n1"] if way == "xdist" else []),
        launcher=[HEAPTAP, "record", "--python", "-i", "1M", "--"] if way == "session" else [],
    )

    assert found["test_peak"].startswith("the test peaked at 5.00 MiB, over its max_peak of 1.00")
    assert rows(found["test_peak"]) == [
        ("3.00 MiB", f"script.py:{line_of('3 << 20')} in early ← script.py:{line_of('  early()')}"),
        ("2.00 MiB", f"script.py:{line_of('2 << 20')} in test_peak"),
    ]
    assert "first = bytes(2 << 20)" in found["test_peak"]
    assert rows(found["test_thread"]) == [
        ("1.00 MiB", f"script.py:{line_of('json.loads')} in late, via json")]
    assert found["test_nothing"] == ""


def test_garbage_imports_and_what_pytest_captures_are_not_retained(python):
    Path("table.py").write_text("TABLE = bytes(1 << 20)")
    found = failures(python, """
        import logging, os, warnings
        pytestmark = retained("8k")
        def test_cycle():
            cycle = [bytes(1 << 20)]
            cycle.append(cycle)
        def test_import(): import table
        def test_logs():
            for _ in range(100): logging.getLogger().warning("%s", "x" * 1000)
        @pytest.mark.filterwarnings("always")
        def test_warnings():
            for _ in range(100): warnings.warn("old")
        def test_fork():
            if not os.fork(): os._exit(len(bytes(1 << 20)) >> 20)
            assert os.wait()[1] == 1 << 8

        @pytest.fixture
        def checks_the_log(caplog):
            yield
            assert len(caplog.get_records("call")) == 1
        def test_caplog(checks_the_log): logging.getLogger().warning("once")
    """)
    assert len(found) == 6 and not any(found.values()), found


def test_a_limit_that_cannot_be_judged_is_never_passed(python):
    found = failures(python, """
        from heaptap import tracemalloc
        @pytest.mark.parametrize("_", [pytest.param(0, marks=mark) for mark in (
            peak, peak("ten"), peak(-1), peak(True), peak(1, 2), peak(float("nan")),
            retained("5 parsecs"), retained(limit=5), retained(None))])
        def test_bad(_): pass
        @peak(size="1.5 kB")
        def test_own_failure(): assert not bytes(9999)
        @peak("1G")
        def test_starts(): tracemalloc.start()
        @peak("1M")
        def test_stops(): kept = bytes(2 << 20); tracemalloc.clear_traces(); tracemalloc.stop()
        def test_unmarked(): tracemalloc.start()
        @peak("1G")
        def test_started(): pass
    """)

    bad = [found[name] for name in found if name.startswith("test_bad")]
    assert len(bad) == 9 and all("give one size, such as 4096" in text for text in bad)
    assert bad[1].startswith("max_peak('ten'): ")
    assert "AssertionError" in found["test_own_failure"]
    assert "cannot use heaptap.tracemalloc" in found["test_starts"]
    assert "peaked at 2.00 MiB" in found["test_stops"]
    assert found["test_unmarked"] == ""
    assert "tracing already" in found["test_started"]

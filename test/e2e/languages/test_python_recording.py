"""`python -m heaptap` and `heaptap.record`."""

import os
import sys
from pathlib import Path

import pytest

import pprof
from daemon import profile_from
from harness import HEAPTAP, ROOT, run, wait_until
from pythons import FOLDER, INTERPRETERS, Python, write_script

BLOCK = sys.getsizeof(bytes(1_000_000))


@pytest.fixture(params=INTERPRETERS)
def python(request, monkeypatch):
    monkeypatch.setenv("PATH", f"{HEAPTAP.parent}:{os.environ['PATH']}")
    return Python(request.param)


def run_module(python, *words, flag="-m", status=0):
    return run(python.path, flag, "heaptap", *words, env={"PYTHONPATH": FOLDER}, status=status)


def live(path, function):
    return pprof.total(pprof.read(Path(path)), f"python@{function}", "inuse_space")


def test_a_script_keeps_its_arguments_flags_and_status_and_gets_a_flamegraph(python):
    write_script("import sys; print(sys.argv, sys.flags.dont_write_bytecode); sys.exit(3)")
    result = run_module(python, "script.py", "-o", "two words", flag="-Bm", status=3)

    assert result.stdout == "['script.py', '-o', 'two words'] 1\n"
    assert "python.total" in result.stderr
    assert {path.suffix for path in Path().glob("script.*.*")} == {".heaptap", ".html"}


def test_a_module_is_recorded_exactly(python):
    write_script("""
        import os
        def site(): return bytes(1_000_000)
        kept = site()
        os._exit(0)
    """)
    run_module(python, "-i1", "-o", "out.pb.gz", "-m", "script")
    assert live("out.pb.gz", "site") == BLOCK


@pytest.mark.parametrize("words, status, message", [
    ([], 125, "usage: "), (["-m"], 125, "usage: "), (["-o"], 125, "-o needs a value"),
    (["--leaks", "a.py"], 125, "no option --leaks"), (["a.py"], 127, "a.py: there is no such file"),
])
def test_a_bad_command_line_is_explained(python, words, status, message):
    assert message in run_module(python, *words, status=status).stderr


def test_a_block_is_recorded_from_its_first_line_to_its_last_whoever_leaves_it(python):
    result = python.run("""
        import heaptap, os
        def outside(): return bytes(1_000_000)
        def first(): return bytes(1_000_000)
        def last(): return bytes(1_000_000)
        kept = [outside()]
        try:
            with heaptap.record("out.heaptap", interval=1):
                kept.append(first())
                if not os.fork():
                    sys.exit()
                os.wait()
                kept.append(last())
                raise KeyError
        except KeyError:
            kept.append(outside())
            os.rename("out.heaptap", "complete.heaptap")
    """)

    profile = profile_from("report", "complete.heaptap")
    for name, size in ("outside", 0), ("first", BLOCK), ("last", BLOCK):
        assert profile.total(f"python@{name}", "inuse_space") == size
    assert result.stderr.count("heaptap: wrote out.heaptap") == 1


def test_a_program_that_is_killed_in_a_block_leaves_its_profile(python):
    python.run("""
        import heaptap, os
        def site(): return bytes(1_000_000)
        with heaptap.record("out.pb.gz", interval=1):
            kept = site()
            os.kill(os.getpid(), 9)
    """, status=128 + 9)

    wait_until(Path("out.pb.gz").exists)
    assert live("out.pb.gz", "site") == BLOCK


def test_a_block_that_cannot_be_recorded_runs_and_the_cause_is_given(python, monkeypatch):
    script = "\nimport heaptap\nwith heaptap.record('no/out.html'): print('ran')"
    result = python.run(script)
    assert result.stdout == "ran\n" and "cannot write no/out.html" in result.stderr

    monkeypatch.setenv("PATH", "/nonexistent")
    result = python.run(script)
    (line,) = result.stderr.splitlines()
    assert result.stdout == "ran\n" and "meson install" in line
    assert run_module(python, "script.py", status=125).stderr == result.stderr


def test_a_block_leaves_a_recording_of_the_whole_program_complete(python):
    write_script("import heaptap\nwith heaptap.record('inner.html'): print('ran')")
    result = run_module(python, "-o", "out.txt", "script.py")

    assert result.stdout == "ran\n" and "the block gets no file" in result.stderr
    assert "warning" not in result.stderr


@pytest.mark.parametrize("script", ["probe.py", "setup.py"])
def test_meson_and_pip_refuse_a_python_whose_internals_are_unknown(script):
    python = Python(INTERPRETERS[0])
    python.need("setuptools")
    result = python.run(f"""
        import runpy, setuptools
        sys.version_info = (3, 15, 0, "final", 0)
        runpy.run_path({str(ROOT / "client/python" / script)!r}, run_name="__main__")
    """, status=1)

    (line,) = result.stderr.splitlines()
    assert "it is Python 3.15" in line and "only up to 3.14" in line

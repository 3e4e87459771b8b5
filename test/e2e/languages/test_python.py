"""`heaptap record --python` and `heaptap exec --python`, on each interpreter of the build."""

import gzip
import os
import re
import shutil
import signal
import textwrap
from pathlib import Path

import pytest

from daemon import profile_from, read_until, start_daemon, start_session
from harness import BUILD, HEAPTAP, compile_program, finish, heaptap, missing, record, run, start
from pythons import FOLDER, INTERPRETERS, Python, line_of, write_script

# A bytes object is one block of its length and this header, which sys.getsizeof(b"") gives.
HEADER = 33

# With this interval a megabyte is sure to be sampled, and weighs its size. Start-up is then quick.
COARSE = "16k"
MEGABYTE = 1_000_000

ONE_BLOCK = """
    import os
    def site():
        return bytes(1_000_000)
    kept = site()
    os._exit(0)
"""


@pytest.fixture(params=INTERPRETERS)
def python(request):
    return Python(request.param)


def live(profile, site, heap="python"):
    return profile.total(f"{heap}@{site}", "inuse_space")


def megabytes(profile, site, heap="python"):
    return round(live(profile, site, heap) / MEGABYTE)


def test_objects_are_charged_to_their_lines_exactly_and_once(python):
    profile = python.record("""
        import os
        kept = [None] * 3
        def site(small, large):
            kept[0] = b"s" * small
            kept[1] = bytes(large)
            b"t" * large
            kept[2] = b"%300000b" % kept[0]
        site(100, 200_000)
        os._exit(0)
    """)

    small, large, freed, grown = (f"site:{line_of('kept[0] =') + i}" for i in range(4))
    assert live(profile, small) == 100 + HEADER
    assert live(profile, large) == 200_000 + HEADER
    assert live(profile, freed) == 0
    assert profile.total(f"python@{freed}", "alloc_space") == 200_000 + HEADER
    assert live(profile, grown) == 300_000 + HEADER
    # pymalloc keeps small blocks in its own arenas, and gets large ones from malloc.
    assert live(profile, large, "libc.malloc") == 200_000 + HEADER
    files = {each.file for sample in profile.samples for each in sample.frames
             if each.function == "site"}
    assert files == {str(Path("script.py").resolve())}


def test_reports_charge_the_interpreters_work_to_the_line_that_asked_for_it(python):
    script = write_script("""
        import os
        def site():
            grown = bytearray(b"x")
            grown *= 3_000_000
            return grown
        def caller():
            return list(map(lambda _: site(), [1]))
        kept = caller()
        os._exit(0)
    """)
    summary = heaptap("record", "--python", "-i", COARSE, "-o", "out.heaptap", "-o", "out.pb.gz",
                      "--", python.path, script).stderr

    # The block is in `python` and in `libc.malloc`, and is shown once.
    row = rf"  site  script.py:{line_of('*=')} ← \S*<lambda> ← caller\n"
    assert len(re.findall(row, summary)) == 1
    assert b"heaptap/_native" not in gzip.decompress(Path("out.pb.gz").read_bytes())


def test_numpy_arrays_are_a_heap_of_their_own(python):
    python.need("numpy")
    profile = python.record("""
        import os, numpy
        def site():
            ones = numpy.ones(1000)
            small = numpy.zeros(10, "u1")
            numpy.empty(5000)
            grown = numpy.empty(100)
            grown.resize(300, refcheck=False)
            return ones, small, grown
        kept = site()
        os._exit(0)
    """, options=("--heap", "python.*"))

    assert profile.heaps == {"python.numpy"}
    sizes = [live(profile, f"site:{line_of('ones =') + i}", "python.numpy") for i in range(5)]
    assert sizes == [1000 * 8, 10, 0, 0, 300 * 8]


def test_an_array_that_could_not_be_allocated_is_not_counted(python):
    python.need("numpy")
    profile = python.record("""
        import contextlib, numpy
        def site():
            with contextlib.suppress(MemoryError):
                numpy.empty(1 << 60, "u1")
            numpy.empty(1_000_000, "u1")
        site()
    """, interval=COARSE)

    assert profile.total("python.numpy@site", "alloc_space") == 1_000_000


def test_python_and_c_frames_come_out_in_the_order_of_the_calls(python):
    library = compile_program("python_relay.c", "-shared", "-fPIC", output="relay.so")
    profile = python.record(f"""
        import ctypes, os
        library = ctypes.CDLL({str(library)!r})  # Its calls release the GIL.
        def innermost():
            kept.append(bytes(1_000_000))
            library.relay_leak(2_000_000)
        def inner():
            innermost()
        def outer():
            library.relay_call(ctypes.CFUNCTYPE(None)(inner))
        kept = []
        outer()
        os._exit(0)
    """, interval=COARSE)

    def order(heap, size):
        (sample,) = (each for each in profile.samples
                     if each.labels["heap"] == heap and each.values["inuse_space"] == size)
        return [name for name in reversed(sample.functions) if name in calls + ["relay_leak"]]

    calls = ["<module>", "outer", "relay_call", "inner", "innermost"]
    assert order("python", 1_000_000 + HEADER) == calls
    assert order("libc.malloc", 2_000_000) == calls + ["relay_leak"]


def test_a_throw_through_generators_has_them_all_on_its_stack(python):
    # In development mode, memory that Python has not initialised holds no valid pointer.
    profile = python.record("""
        import contextlib, threading
        def delegate(depth):
            try:
                yield from delegate(depth - 1) if depth else [0]
            finally:
                bytes(0 if depth else 1_000_000)
        def cancel():
            generator = delegate(5)
            next(generator)
            with contextlib.suppress(KeyError):
                generator.throw(KeyError)
        threading.Thread(target=cancel).start()
    """, "-X", "dev", interval=COARSE)

    (sample,) = (each for each in profile.samples if each.labels["heap"] == "python"
                 and "cancel" in each.functions and each.values["alloc_space"] >= MEGABYTE)
    assert sample.functions.count("delegate") == 6


def test_frames_go_to_the_thread_that_runs_a_state_and_not_to_its_maker(python):
    library = compile_program("python_lender.c", "-shared", "-fPIC", output="lender.so")
    profile = python.record(f"""
        import ctypes, os
        library = ctypes.CDLL({str(library)!r})
        def borrowed():
            library.lender_allocate()
            return bytes(2_000_000)
        library.lender_run(b"kept = borrowed()")
        os._exit(0)
    """, interval=COARSE)

    assert megabytes(profile, "lender", "libc.malloc") == 1
    assert not any({"lender", "borrowed"} <= set(each.functions) for each in profile.samples)
    assert megabytes(profile, "borrowed") == 2


def test_each_domain_is_a_heap_and_tracking_again_replaces(python):
    profile = python.record("""
        import os
        from ctypes import pythonapi as api, c_size_t as word
        def site():
            api.PyTraceMalloc_Track(5, word(64), word(9_000_000))
            api.PyTraceMalloc_Track(5, word(64), word(1_000_000))
            api.PyTraceMalloc_Track(6, word(64), word(2_000_000))
            api.PyTraceMalloc_Track(6, word(128), word(4_000_000))
            assert api.PyTraceMalloc_Untrack(6, word(128)) == -2  # as without heaptap
        site()
        os._exit(0)
    """, interval=COARSE)

    assert [live(profile, "site", f"python.{n}") for n in (5, 6)] == [1_000_000, 2_000_000]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_threads_and_children_are_followed(python, method):
    profile = python.record(f"""
        import multiprocessing, subprocess, sys, threading
        def in_thread():
            bytes(1_000_000)
        def in_process():
            bytes(2_000_000)
        if __name__ == "__main__":
            process = multiprocessing.get_context({method!r}).Process(target=in_process)
            for worker in process, threading.Thread(target=in_thread):
                worker.start()
                worker.join()
            code = "def in_subprocess(): bytes(3_000_000)\\nin_subprocess()"
            subprocess.run([sys.executable, "-c", code], check=True)
    """, interval=COARSE)

    sites = ["in_thread", "in_process", "in_subprocess"]
    assert [round(profile.total(f"python@{site}", "alloc_space") / MEGABYTE)
            for site in sites] == [1, 2, 3]


def test_code_at_a_freed_code_objects_address_gets_its_own_name(python):
    profile = python.record("""
        def template():
            bytes(1_000_000)
        addresses = set()
        for number in range(200):
            names = {"co_name": f"site_{number}"}
            if hasattr(template.__code__, "co_qualname"):
                names["co_qualname"] = names["co_name"]
            code = template.__code__.replace(**names)
            addresses.add(id(code))
            exec(code)
            del code
        assert len(addresses) < 100
    """, interval=COARSE)

    totals = [profile.total(f"python@site_{n}", "alloc_space") for n in range(200)]
    assert {round(total / MEGABYTE) for total in totals} == {1}


def test_names_need_not_be_ascii(python):
    profile = python.record("""
        import os
        exec(compile("def größe_量_𠀀(): return bytes(1_000_000)", "café.py", "exec"))
        kept = größe_量_𠀀()
        os._exit(0)
    """, interval=COARSE)

    assert ("größe_量_𠀀", "café.py", 1) in {each for s in profile.samples for each in s.frames}


@pytest.mark.parametrize("flags, env", [(["-X", "dev"], {}), ([], {"PYTHONMALLOC": "malloc"})])
def test_it_works_over_pythons_other_allocators(python, flags, env):
    profile = python.record(ONE_BLOCK, *flags, env=env, interval=COARSE)

    assert megabytes(profile, "site") == megabytes(profile, "site", "libc.malloc") == 1
    assert "Warning" not in profile.stderr


def test_it_works_in_a_venv(python):
    run(python.path, "-m", "venv", "--without-pip", "venv")

    assert megabytes(Python("venv/bin/python").record(ONE_BLOCK, interval=COARSE), "site") == 1


def test_the_path_and_an_existing_sitecustomize_are_as_without_heaptap(python):
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("print('customized')")
    script = "import sys; print(sys.path, sys.modules.get('sitecustomize'))"

    for env in {"PYTHONPATH": Path("own").resolve()}, {}:
        profile = python.record(script, env=env, interval=COARSE)
        assert profile.stdout == run(python.path, "script.py", env=env).stdout
        assert ("customized" in profile.stdout) == bool(env)
        assert "sitecustomize" not in profile.stderr


def test_an_interpreter_with_no_build_runs_and_gets_one_line(python):
    shutil.copytree(FOLDER, "adapter", ignore=shutil.ignore_patterns("*.so", "*.p"))
    result = run(python.path, "-c", "print(6 * 7)", env={"PYTHONPATH": Path("adapter").resolve()})

    assert result.stdout == "42\n"
    (line,) = result.stderr.splitlines()
    assert f"no build for {python.path}" in line and "pip install" in line


def test_it_is_found_under_a_prefix():
    python = Python(INTERPRETERS[0])
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", Path("root").resolve())
    (installed,) = Path("root").glob("**/bin/heaptap")
    script = write_script("import sys; print(sys.modules['heaptap'].__file__)")

    result = run(installed, "exec", "--python", python.path, script)
    assert result.stdout.startswith(os.path.realpath("root"))


@pytest.mark.parametrize("flags", [["-X", "tracemalloc"], []], ids=["before", "after"])
def test_the_standard_tracemalloc_works_and_may_stop(python, flags):
    profile = python.record("""
        import os, tracemalloc
        def early():
            return bytes(2_000_000)
        def late():
            return bytes(1_000_000)
        tracemalloc.start()
        kept = early()
        print(tracemalloc.get_object_traceback(kept)[0].lineno, flush=True)
        tracemalloc.stop()
        kept = late()
        os._exit(0)
    """, *flags, interval=COARSE)

    assert int(profile.stdout) == line_of("2_000_000")
    assert round(profile.total("python@early", "alloc_space") / MEGABYTE) == 2
    assert (megabytes(profile, "early"), megabytes(profile, "late")) == (0, 1)


def test_shutdown_is_safe_while_daemon_threads_allocate_without_the_gil(python):
    library = compile_program("python_relay.c", "-shared", "-fPIC", output="relay.so")
    # glibc overwrites what is freed. So would `-X dev`, but then the script crashes without heaptap
    # too: a shutdown swaps the debug allocator for the plain one under the threads.
    env = {"PYTHONMALLOC": "malloc",
           "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=221"}
    profile = python.record(f"""
        import ctypes, threading
        from heaptap import tracemalloc
        library = ctypes.CDLL({str(library)!r})
        def churn():
            library.relay_churn(ctypes.pythonapi.PyMem_RawMalloc, ctypes.pythonapi.PyMem_RawFree)
        class Last:
            def __del__(self, print=print, bytes=bytes):
                print(len(bytes(1_000_000)))
        last = Last()
        last.cycle = last
        del last
        tracemalloc.start(5)
        for _ in range(2):
            threading.Thread(target=churn, daemon=True).start()
        library.relay_await_churn()
    """, env=env, interval=COARSE)

    assert profile.stdout == "1000000\n"
    assert profile.total("libc.malloc@churn", "alloc_space") > 0


def test_a_host_may_start_python_again(python):
    home, folder, version = python.run("""
        import sysconfig
        print(sys.base_prefix, *sysconfig.get_config_vars("LIBDIR", "LDVERSION"), sep="\\n")
    """).stdout.splitlines()
    library = Path(folder, f"libpython{version}.so")
    if not library.exists():
        missing(str(library))
    host = compile_program("python_host.c", library, f"-Wl,-rpath,{folder}")
    lives = [f"from heaptap import _native; assert not _native.is_tracing(); _native.start()\n"
             f"def life_{n}(): bytes(1_000_000)\nlife_{n}()" for n in range(3)]

    # Before 3.12, only naming an allocator makes Python reset it.
    profile = record(host, *lives, interval=COARSE, options=["--python"],
                     env={"PYTHONHOME": home, "PYTHONMALLOC": "pymalloc"})
    assert [round(profile.total(f"python@life_{n}", "alloc_space") / MEGABYTE)
            for n in range(3)] == [1, 1, 1]


def start_service(python, by, text):
    if by == "exec":
        return start(HEAPTAP, "exec", "--python", python.path, write_script(text))
    setup = f"import sys; sys.path.append({str(FOLDER)!r}); import heaptap"
    return start(python.path, write_script(setup + textwrap.dedent(text)))


@pytest.mark.parametrize("by", ["exec", "import"])
def test_a_service_can_be_recorded_while_it_runs(python, by):
    service = start_service(python, by, """
        import sys
        kept = []
        def handle():
            kept.append(bytes(1_000_000))
        while print("ready", flush=True) or sys.stdin.readline():
            handle()
    """)

    def request():
        print(file=service.stdin, flush=True)
        read_until(service.stdout, "ready")

    read_until(service.stdout, "ready")
    request()
    recorder = start(HEAPTAP, "record", "-o", "out.heaptap", "-p", service.pid)
    read_until(recorder.stderr, "profiling in session")
    request()
    request()
    recorder.send_signal(signal.SIGINT)
    assert finish(recorder).returncode == 0
    request()

    assert megabytes(profile_from("report", "out.heaptap"), "handle") == 2
    assert finish(service).returncode == 0


@pytest.mark.parametrize("by", ["exec", "import"])
def test_a_late_session_misses_nothing_of_a_quiet_service(python, by):
    service = start_service(python, by, """
        import os, threading
        kept = []
        def handle():
            return bytes(400)
        def serve():
            while os.write(1, b"ready\\n") and os.read(0, 1):
                kept.append(handle())
        threading.Thread(target=serve).start()
    """)
    start_daemon()
    read_until(service.stdout, "ready")

    # The last session finds a countdown that is left from one that hardly sampled.
    for interval in (1, "1G", 1):
        session = start_session("-p", service.pid, interval=interval)
        for _ in range(3):
            print(file=service.stdin, flush=True)
            read_until(service.stdout, "ready")
        profile = session.stop()
        assert interval != 1 or live(profile, "handle") == 3 * (400 + HEADER)
    assert finish(service).returncode == 0


def test_a_session_wakes_hooks_that_the_standard_tracemalloc_has_wrapped(python):
    service = start_service(python, "import", """
        import os, tracemalloc
        kept = []
        def handle():
            return bytes(400)
        while os.write(1, b"ready\\n") and (order := os.read(0, 2)):
            if order == b"h\\n":
                kept[:] = [handle() for _ in range(1000)][:3]
            else:
                (tracemalloc.stop if tracemalloc.is_tracing() else tracemalloc.start)()
    """)
    start_daemon()
    read_until(service.stdout, "ready")

    def order(*letters):
        for letter in letters:
            print(letter, file=service.stdin, flush=True)
            read_until(service.stdout, "ready")

    for _ in range(3):
        order("h", "t")
        session = start_session("-p", service.pid)
        order("h", "h")
        assert live(session.stop(), "handle") == 3 * (400 + HEADER)
    assert finish(service).returncode == 0


def test_without_the_option_python_is_a_c_program(python):
    assert record(python.path, write_script(ONE_BLOCK), interval=COARSE).heaps == {"libc.malloc"}


def test_the_option_is_refused_for_processes_picked_by_name():
    refusal = heaptap("record", "--python", "-n", "no-such-program", status=125).stderr

    assert "heaptap exec --python" in refusal

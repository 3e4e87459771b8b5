"""`--python -p` on an interpreter that knows nothing of heaptap."""

import textwrap
from pathlib import Path

import pytest

from daemon import Session, read_line, start_daemon
from harness import HEAPTAP, compile_program, finish, missing, record, start
from pythons import FOLDER, INTERPRETERS, Python, write_script

# A bytes object is one block of its length and this header, which sys.getsizeof(b"") gives.
HEADER = 33
MEGABYTE = 1_000_000

# Evaluates each line of its input. Its main thread does that, or only waits for another to.
SERVICE = f"""
    import ctypes, sys, threading, time
    sys.path.append({str(FOLDER)!r})
    kept = [None] * 10

    def keep(slot, size):
        kept[slot] = bytes(size)

    def keep_later(slot, size):
        kept[slot] = bytes(size)

    def allocators():
        found = [(ctypes.c_void_p * 5)() for _ in range(3)]
        for kind, each in enumerate(found):
            ctypes.pythonapi.PyMem_GetAllocator(kind, each)
        return [list(each) for each in found]

    def serve():
        print("ready", flush=True)
        for line in sys.stdin:
            print(eval(line, globals()), flush=True)

    if "worker" in sys.argv:
        worker = threading.Thread(target=serve)
        worker.start()
        worker.join()
    else:
        serve()
"""


@pytest.fixture(params=INTERPRETERS)
def python(request):
    start_daemon()
    return Python(request.param)


class Service:
    def __init__(self, *command, env=None):
        self.process = start(*command, env=env)
        assert read_line(self.process.stdout) == "ready"

    def ask(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return read_line(self.process.stdout)

    def do(self, statements):
        self.ask(f"exec({textwrap.dedent(statements)!r}, globals())")

    def attach(self, *options):
        """It allocates meanwhile, so that the command need not wait."""
        command = start(HEAPTAP, "start", "--python", "-p", self.process.pid, "-i", 1, *options)
        while command.poll() is None:
            self.ask("len(bytes(1000)), time.sleep(0.002)")
        result = finish(command)
        assert result.returncode == 0, result.stderr
        self.session = Session(result.stdout.strip())

    def detach(self):
        return self.session.stop()

    def end(self):
        result = finish(self.process)
        assert (result.returncode, result.stderr) == (0, "")


def serve(python, *arguments, flags=(), env=None):
    return Service(python.path, *flags, write_script(SERVICE), *arguments, env=env)


def live(profile, site, heap="python"):
    return profile.total(f"{heap}@{site}", "inuse_space")


@pytest.mark.parametrize("thread", ["main", "worker"])
def test_each_session_gets_frames_and_objects_and_leaves_all_as_it_was(python, thread):
    service = serve(python, thread)
    state = "allocators(), sorted(sys.modules)"
    before = service.ask(state)

    for size in (100, 200):
        service.attach()
        assert service.ask(state) != before
        service.ask(f"keep(0, {size}), keep(1, {MEGABYTE}), keep(2, 5000), kept.__setitem__(2, 0)")
        profile = service.detach()

        assert live(profile, "keep") == size + MEGABYTE + 2 * HEADER
        assert live(profile, "keep", "libc.malloc") == MEGABYTE + HEADER
        assert service.ask(state) == before
    service.end()


def test_frames_are_added_to_malloc_when_that_is_the_only_heap(python):
    service = serve(python)
    service.attach("--heap", "libc.malloc")
    service.ask(f"[keep(1, {MEGABYTE}) for _ in range(5)]")
    profile = service.detach()

    assert profile.heaps == {"libc.malloc"}
    assert profile.total("keep", "alloc_space") == 5 * (MEGABYTE + HEADER)


@pytest.mark.parametrize("imported", ["before", "after"])
def test_arrays_have_their_heap(python, imported):
    python.need("numpy")
    service = serve(python)
    make = "import numpy\ndef make(): return numpy.empty(100_000)"

    service.do(make if imported == "before" else "")
    service.attach("-i", "16k")
    service.do(make + "\nkept[0] = make(); make()")
    assert live(service.detach(), "make", "python.numpy") == 800_000
    service.end()


@pytest.mark.parametrize("when", ["before", "during", "between"])
def test_importing_heaptap_makes_nothing_count_twice(python, when):
    service = serve(python)
    track = "ctypes.pythonapi['PyTraceMalloc_Track'](7, 4096, 777)"

    if when == "between":
        service.attach()
        service.detach()
    if when != "during":
        service.do("import heaptap")
    service.attach()
    service.ask("keep(0, 100), keep(1, 200)")
    service.do("import heaptap")
    service.ask(f"keep_later(1, 400), {track}")
    profile = service.detach()

    assert (live(profile, "keep"), live(profile, "keep_later")) == (100 + HEADER, 400 + HEADER)
    assert live(profile, "serve", "python.7") == 777

    # The session's end takes nothing from the copy that was imported.
    service.do("from heaptap import tracemalloc; tracemalloc.start(); keep(2, 100)")
    assert service.ask("tracemalloc.get_object_traceback(kept[2]) is None") == "False"
    service.end()


def test_tracemalloc_may_start_and_stop_at_any_time(python):
    service = serve(python)
    service.do("import tracemalloc")
    untraced = service.ask("allocators()")

    service.do("tracemalloc.start()")
    service.attach()
    service.do("keep(0, 100); tracemalloc.stop(); keep(1, 200); tracemalloc.start(); keep(2, 400)")
    assert live(service.detach(), "keep") == 700 + 3 * HEADER

    assert service.ask("tracemalloc.get_object_traceback(kept[2]) is None") == "False"
    service.do("tracemalloc.stop()")
    assert service.ask("allocators()") == untraced
    service.end()


def test_a_forked_child_is_profiled_too(python):
    service = serve(python)
    service.do("import os")
    service.attach()
    service.ask("os.wait() if os.fork() else os._exit(keep(0, 100) or 0)")
    assert service.detach().total("python@keep", "alloc_space") == 100 + HEADER
    service.end()


def test_the_interpreter_may_exit_while_daemon_threads_allocate(python):
    service = serve(python)
    service.do("""
        import zlib
        def compress():
            while True:
                zlib.compress(b"")
        for _ in range(3):
            threading.Thread(target=compress, daemon=True).start()
    """)
    service.attach()
    service.ask("keep(0, 100), time.sleep(0.05)")
    service.end()

    profile = service.detach()
    assert profile.total("python@keep", "alloc_space") == 100 + HEADER
    assert profile.total("libc.malloc@compress", "alloc_space") > 0


def library_of(python):
    home, folder, version = python.run("""
        import sysconfig
        print(sys.base_prefix, *sysconfig.get_config_vars("LIBDIR", "LDVERSION"), sep="\\n")
    """).stdout.splitlines()
    library = Path(folder, f"libpython{version}.so")
    return (library, {"PYTHONHOME": home}) if library.exists() else missing(str(library))


def test_a_host_may_be_attached_to_while_its_interpreter_is_not_running(python):
    library, env = library_of(python)
    host = Service(compile_program("python_loader.c"), library, "global", env=env)
    life = f"run def life(): return bytes({MEGABYTE})"

    host.attach("-i", "16k")
    host.ask(life)
    assert round(host.detach().total("python@life", "alloc_space") / MEGABYTE) == 1

    # From 3.12 on, a second start resets the allocators, and leaves only malloc to be seen.
    host.attach("-i", "16k")
    host.ask(life)
    assert host.detach().total("libc.malloc@live_once", "alloc_space") > MEGABYTE
    host.end()


def refusal(process):
    result = finish(start(HEAPTAP, "record", "--python", "-p", process.pid))
    assert result.returncode != 0
    assert "heaptap-" not in Path(f"/proc/{process.pid}/maps").read_text()
    [line] = result.stderr.splitlines()
    return line


def test_what_cannot_take_the_adapter_is_refused_untouched(python):
    library, _ = library_of(python)
    loader = compile_program("python_loader.c")

    assert "without RTLD_GLOBAL" in refusal(Service(loader, library, "local").process)
    assert "it has no CPython" in refusal(Service(loader, "libm.so.6", "global").process)


@pytest.mark.parametrize("symbols, cause", [
    ("", "older than 3.10"),
    ("const long Py_Version = 0x036300f0;", "no build for its Python 3.99"),
    ("const long Py_Version = 0x030d00f0; int _Py_NegativeRefcount;", "a debug build"),
    ("const long Py_Version = 0x030d00f0; int _Py_MergeZeroLocalRefcount;", "free-threaded"),
])
def test_an_interpreter_with_no_build_is_refused(symbols, cause):
    Python(INTERPRETERS[0])
    Path("other.c").write_text(f"int Py_GetVersion; {symbols}")
    library = compile_program(Path("other.c"), "-shared", "-fPIC", output="other.so")

    assert cause in refusal(Service(compile_program("python_loader.c"), library, "global").process)


@pytest.mark.parametrize("mark, is_hooked", [("other", True), ("_PyMem_MiMalloc", False)])
def test_cpythons_own_mimalloc_is_no_heap(mark, is_hooked):
    Path("own.c").write_text(f"""
        static char block[8];
        void *mi_malloc(long size) {{ return block; }}
        void mi_free(void *old) {{ block[0] = 1; }}
        void {mark}(void) {{ mi_free(mi_malloc(8)); }}
        int main(void) {{ {mark}(); }}
    """)
    profile = record(compile_program(Path("own.c"), "-O0", "-falign-functions=16"))
    assert ("mimalloc" in profile.heaps) == is_hooked

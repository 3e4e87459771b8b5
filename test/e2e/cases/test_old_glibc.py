"""The cases on glibc 2.28, under the shim that this machine built."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from case_runner import check_case
from harness import E2E, ROOT, run, tool
from installation import install, installed
from old_glibc import SYSROOT, flags_for, needs_old_glibc, write_compilers

pytestmark = needs_old_glibc
COMPILER = shutil.which("cc")
LINKED = E2E / "cases/named_heaps.c"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return install(tmp_path_factory.mktemp("root"))


@pytest.fixture(autouse=True)
def compilers(isolation, monkeypatch):
    write_compilers(Path("old").resolve())
    monkeypatch.setenv("PATH", f"{Path('old').resolve()}:{os.environ['PATH']}")


def assert_ran_on_it():
    assert "old-glibc" in run(tool("readelf"), "--program-headers", "case").stdout


@pytest.mark.parametrize("source", sorted(set(E2E.glob("cases/*.c*")) - {LINKED}),
                         ids=lambda source: source.stem)
def test_case(source, root):
    check_case(source, "ring", root)
    assert_ran_on_it()


def test_a_plugin_may_be_the_first_to_bring_libpthread(root):
    Path("plugin.c").write_text("""#include <heaptap/heap_profile.h>
        #include <stdio.h>
        static void on_enable(void *data, const AHeapProfileEnableCallbackInfo *_) { puts(data); }
        __attribute__((constructor)) static void start(void) {
            AHeapProfile_registerHeap(
                AHeapInfo_setEnabledCallback(AHeapInfo_create("pool"), on_enable, "enabled"));
        }""")
    Path("host.c").write_text("""#include <dlfcn.h>
        #include <stdio.h>
        #include <sys/stat.h>
        int main(void) {
            struct stat tasks;
            return !dlopen("./plugin.so", RTLD_NOW) || stat("/proc/self/task", &tasks) ||
                   printf("%d threads", (int)tasks.st_nlink - 2) < 0;
        }""")
    run("cc", "-shared", "-fPIC", f"-I{ROOT}/client/include", "plugin.c", "-o", "plugin.so",
        "-Wl,--no-as-needed", "-lpthread")
    run("cc", "host.c", "-o", "case")
    assert "libpthread" not in run(tool("readelf"), "--dynamic", "case").stdout
    result = run(installed(root, "bin/heaptap"), "record", "--", "./case")
    assert result.stdout == "enabled\n2 threads"
    assert_ran_on_it()


def test_the_client_builds_there_and_serves_a_program():
    compiler = shlex.join([COMPILER, *flags_for(SYSROOT)])
    run(tool("meson"), "setup", "build", ROOT, "-Dtools=false", "-Dtests=disabled",
        "-Dexamples=false", "-Dpython=disabled", "-Docaml=disabled", "-Dbuildtype=plain",
        "-Dwerror=true", env={"CC": compiler})
    run("ninja", "-C", "build")
    root = install(Path("root").resolve())
    for name in "libheaptap.so.1.0.0", "libheaptap-malloc.so":
        shutil.copy(f"build/client/{name}", installed(root, name))
    check_case(LINKED, "ring", root)
    assert_ran_on_it()

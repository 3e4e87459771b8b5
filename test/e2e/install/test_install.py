"""What is installed, and the ways for another project to use it."""

import json
import re
import shutil
from pathlib import Path

import pytest

import pprof
from case_runner import check_case
from harness import BUILD, ROOT, compile_program, program_source, record, run, tool
from installation import install, installed

INCLUDE = ROOT / "client/include"
THREE_HEAPS = program_source("three_heaps.c")
SHIM = BUILD / "client/libheaptap-malloc.so"
HEADERS = {
    "libheaptap.so": ["heap_profile.h", "heaptap.h"],
    "libheaptap-memtrack.so": ["checker.h", "named.h", "track.h"],
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The prefix that the build was configured for is not where this puts it."""
    return install(tmp_path_factory.mktemp("root"))


def assert_profiles_three_heaps(root, program, env=None):
    run(installed(root, "bin/heaptap"), "record", "-i", 1, "-o", "out.pb.gz", program, env=env)
    samples = pprof.read(Path("out.pb.gz"))
    assert pprof.total(samples, "game.audio@fill", "inuse_space") == 100 * 1000
    assert pprof.total(samples, "libc.malloc@fill", "inuse_space") == 400 * 1000


def public_functions(library="libheaptap.so"):
    text = "".join((INCLUDE / "heaptap" / name).read_text() for name in HEADERS[library])
    code = re.sub(r"/\*.*?\*/|^(typedef|static) .*?$", "", text, flags=re.DOTALL | re.MULTILINE)
    return set(re.findall(r"\b((?:AHeap|heaptap_|memtrack_)\w+)\(", code))


def symbols(path, *options):
    return set(run(tool("nm"), "--format=just-symbols", *options, path).stdout.split())


# ---- Symbols


@pytest.mark.parametrize("name", HEADERS)
def test_a_library_exports_the_functions_of_its_headers_and_nothing_else(name, root):
    library = installed(root, name)
    later = {"heaptap_session_epoch", "heaptap_set_tag_provider", "heaptap_stack_depth",
             "heaptap_begin_realloc", "heaptap_end_realloc"}
    expected = {f"{function}@@HEAPTAP_{2 if function in later else 1}"
                for function in public_functions(name)}
    if name == "libheaptap.so":
        expected |= {f"heaptap_inline_{part}@@HEAPTAP_2"
                     for part in ("word", "filter", "allocated", "freed")}
    assert symbols(library, "--dynamic", "--defined-only") - {"HEAPTAP_1", "HEAPTAP_2"} == expected
    assert f"soname: [{name}.1]" in run(tool("readelf"), "--dynamic", library).stdout


def test_the_shim_takes_the_place_of_the_versioned_library():
    program = compile_program(THREE_HEAPS, libheaptap=True)
    log = run(program, env={"LD_PRELOAD": SHIM, "LD_DEBUG": "bindings"}).stderr
    bound = re.findall(rf"file {program} .* to (\S+) .*`(\w+)' \[HEAPTAP_\d\]", log)
    assert {target for target, _ in bound} == {str(SHIM)}
    assert {"AHeapInfo_create", "heaptap_inline_word"} <= {name for _, name in bound}


@pytest.mark.parametrize("preload", ["", SHIM], ids=["renamed", "preloaded"])
def test_a_binary_linked_against_unversioned_symbols_binds(preload):
    Path("stub.c").write_text("".join(f"void {name}(void) {{}}\n" for name in public_functions()))
    library = compile_program(Path("stub.c").resolve(), "-shared", output="libheapprofd.so")
    program = compile_program(
        THREE_HEAPS, f"-I{INCLUDE}", "-DHEAPTAP_NO_INLINE", "-L.", "-lheapprofd",
        "-Wl,-rpath,$ORIGIN",
    )
    assert "AHeapInfo_create" in symbols(program, "--dynamic")

    if not preload:
        shutil.copy(BUILD / "client/libheaptap.so", library)
    profile = record("env", f"LD_PRELOAD={preload}", program)
    assert profile.total("game.video@fill", "inuse_space") == 200 * 1000


# ---- Build systems


def test_pkg_config_finds_a_moved_prefix(root):
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    if not next(option["value"] for option in options if option["name"] == "pkgconfig.relocatable"):
        pytest.skip("the build has -Dpkgconfig.relocatable=false")

    environment = {"PKG_CONFIG_LIBDIR": installed(root, "heaptap.pc").parent}
    flags = run(tool("pkg-config"), "--cflags", "--libs", "heaptap", env=environment).stdout.split()
    assert all(flag[2:].startswith(str(root)) for flag in flags if flag != "-lheaptap")

    libraries = {"LD_LIBRARY_PATH": installed(root, "libheaptap.so").parent}
    assert_profiles_three_heaps(root, compile_program(THREE_HEAPS, *flags), libraries)


def test_cmake_finds_a_moved_prefix_and_refuses_a_later_version(root):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.10)
        project(user C)
        find_package(heaptap 999 QUIET)
        if(heaptap_FOUND)
          message(FATAL_ERROR "found version 999")
        endif()
        find_package(heaptap 0.1 REQUIRED)
        foreach(kind heaptap static)
          add_executable(with_${{kind}} {THREE_HEAPS})
          target_link_libraries(with_${{kind}} heaptap::${{kind}})
        endforeach()
        add_executable(with_memtrack {ROOT}/docs/examples/named.c)
        target_link_libraries(with_memtrack heaptap::memtrack)
    """)
    prefix = installed(root, "bin/heaptap").parents[1]
    run(tool("cmake"), "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")

    assert_profiles_three_heaps(root, "build/with_heaptap")
    assert_profiles_three_heaps(root, "build/with_static")
    assert "AHeapInfo_create" in symbols("build/with_static", "--defined-only")
    run("build/with_memtrack")


def build_as_subproject(*options):
    """Builds three_heaps.c and the shim, with a pkg-config that knows only of libunwind."""
    Path("subprojects").mkdir()
    Path("subprojects/heaptap").symlink_to(ROOT)
    Path("meson.build").write_text(f"""
        project('user', 'c', default_options: ['debug=true', 'optimization=0', 'werror=true'])
        heaptap = dependency('heaptap', fallback: 'heaptap', default_options: {list(options)})
        executable('three_heaps', '{THREE_HEAPS}', dependencies: heaptap)
    """)
    known = Path("pkgconfig").resolve()
    known.mkdir()
    for name in "libunwind-generic", "libunwind", "liblzma":
        found = run(tool("pkg-config"), "--variable=pcfiledir", name, status=None).stdout.strip()
        if found:
            shutil.copy(f"{found}/{name}.pc", known)

    run(tool("meson"), "setup", "build", env={"PKG_CONFIG_LIBDIR": known, "CMAKE": "false"})
    shim = Path("subprojects/heaptap/client/libheaptap-malloc.so")
    run("ninja", "-C", "build", "three_heaps", shim)
    return "build" / shim


# One test, since the build is what takes the time.
def test_a_subproject_has_only_what_was_asked_for_and_its_portable_unwinder_passes_the_cases():
    shim = build_as_subproject("malloc_shim=true", "unwinder=portable")
    assert {"walk_plain.c", "walk_cached.c"} & symbols(shim, "--debug-syms") == {"walk_plain.c"}

    files = json.loads(Path("build/meson-info/intro-installed.json").read_text()).values()
    libraries = {Path(path).name.split(".")[0] for path in files if not re.search(
        r"/(include|pkgconfig|cmake)/", path)}
    assert libraries == {"libheaptap", "libheaptap-malloc"}

    root = install(Path("root").resolve())
    shutil.copy(shim, installed(root, shim.name))
    assert_profiles_three_heaps(root, "build/three_heaps")
    for case in "families.c", "fiber.c", "reload.c", "loader_lock.c", "cxx_plugin.cc":
        check_case(ROOT / "test/e2e/cases" / case, "ring", root)


# ---- HEAPTAP_DISABLE


@pytest.mark.parametrize("compiler, language, standard", [
    ("gcc", "c", "c99"), ("clang", "c", "c11"),
    ("g++", "c++", "c++11"), ("clang++", "c++", "c++20"),
])
def test_disabled_instrumentation_needs_no_library_and_gives_no_warning(
    compiler, language, standard, root
):
    include = installed(root, "heaptap/heaptap.h").parents[1]
    every_function = "".join(f"KEEP({name});" for name in public_functions())
    run(
        tool(compiler), "-x", language, f"-std={standard}", "-O2", "-DHEAPTAP_DISABLE",
        "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wredundant-decls", "-Werror",
        f"-I{include}", f"-DEVERY_FUNCTION={every_function}",
        program_source("disabled.c"), "-o", "case",
    )
    run("./case")


def test_disabled_instrumentation_leaves_no_code():
    program = compile_program(THREE_HEAPS, "-DHEAPTAP_DISABLE", f"-I{INCLUDE}")
    assert not symbols(program) & public_functions()
    assert record(program).heaps == {"libc.malloc"}


# ---- The Debian package


def test_the_deb_declares_its_libraries_starts_nothing_and_works_when_unpacked():
    tool("dpkg-shlibdeps")
    run(ROOT / "daemon/packaging/make_deb.sh", BUILD, ".", env={"DPKG_DEB_COMPRESSOR_TYPE": "none"})
    (package,) = Path().glob("heaptap_*.deb")

    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    for name in "libc6", "libdw1", "libevent-core", "libprotobuf-c1":
        assert name in depends
    assert "heaptap" not in depends

    root = Path("root").resolve()
    run("dpkg-deb", "--raw-extract", package, root)
    control_files = {path.name for path in (root / "DEBIAN").iterdir()}
    assert control_files == {"control", "md5sums", "shlibs", "triggers"}
    assert installed(root, "heaptapd.service") and not list(root.glob("**/*.wants"))
    assert installed(root, "man1/heaptap-record.1.gz")

    include = installed(root, "heaptap/heaptap.h").parents[1]
    program = compile_program(THREE_HEAPS, f"-I{include}", installed(root, "libheaptap.a"))
    assert_profiles_three_heaps(root, program)

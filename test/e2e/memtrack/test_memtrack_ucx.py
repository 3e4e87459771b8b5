"""--ucx, on the real libucs. UCX's own memtrack runs in the same process, as the reference."""

from collections import Counter
from pathlib import Path

import pytest

from harness import compile_program, heaptap, record, run, tool
from memtrack import Row, read_dump

LOCAL_ONLY = {"UCX_TLS": "self,posix,sysv", "UCX_VFS_ENABLE": "n"}
BOTH_DUMPS = dict(LOCAL_ONLY, UCX_MEMTRACK_DEST="file:theirs", HEAPTAP_MEMTRACK_DEST="file:ours")


def ucx_info():
    return [tool("ucx_info"), "-p", "-w", "-u", "t"]


def dump(name):
    return read_dump(Path(name).read_text())


def test_our_dump_equals_ucxs_in_total_and_for_each_name():
    heaptap("exec", "--ucx", "--", *ucx_info(), env=BOTH_DUMPS)
    assert dump("ours") == dump("theirs")
    assert len(dump("ours")) > 20
    assert dump("ours")["mm_recv_fifo"].peak_blocks == 2  # a POSIX segment and a System V one


def test_the_recordings_peak_equals_ucxs_total():
    heaptap("record", "--ucx", "-i", 1, "-o", "run.heaptap", "--", *ucx_info(), env=BOTH_DUMPS)
    options = ["--heap", "ucx", "--metric", "peak", "--format", "folded", "-o", "-"]
    stacks = heaptap("report", "run.heaptap", *options).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in stacks) == dump("theirs")["TOTAL"].peak_size


def test_names_are_tags_with_stacks_even_when_ucxs_memtrack_is_off():
    profile = record(*ucx_info(), options=["--ucx"], env=LOCAL_ONLY)
    segments = Counter()
    for sample in profile.samples:
        if (sample.labels["heap"], sample.labels.get("tag")) == ("ucx", "mm_recv_fifo"):
            assert "ucp_worker_create" in sample.functions
            assert not sample.functions[0].startswith(("ucs_mmap", "ucs_memtrack"))
            segments.update(sample.values)
    assert (segments["alloc_objects"], segments["inuse_objects"]) == (2, 0)


def record_a_plugin(*link):
    plugin = compile_program("memtrack_ucx_plugin.c", "-shared", "-fPIC", *link)
    command = [compile_program("memtrack_ucx_host.c"), "loads_a_plugin_twice", plugin]
    profile = record(*command, options=["--ucx"], env=BOTH_DUMPS)

    assert profile.stdout == run(*command, env=LOCAL_ONLY).stdout
    assert profile.total("ucx@plugin_work", "alloc_space") == 2 * 1500
    assert profile.total("ucx@plugin_work", "inuse_space") == 0
    assert dump("ours")["plugin"] == Row(0, 1500, 0, 2)
    return profile


def test_libucs_may_arrive_with_a_plugin():
    tool("ucx_info")
    record_a_plugin("-l:libucs.so.0")
    assert "plugin" in dump("theirs")


def test_a_libucs_may_be_unloaded_and_come_back_elsewhere():
    mock = ["-shared", "-fPIC", "-Wl,-soname,libucs.so.0"]
    library = compile_program("memtrack_ucx_mock.c", *mock, output="libucs.so.0")
    assert record_a_plugin(library, f"-Wl,-rpath,{library.parent}").stdout == "gone gone done\n"


@pytest.mark.parametrize("probes", [False, True])
def test_a_program_without_ucx_is_unharmed(probes):
    command = ["sh", "-c", "echo done | cat"]
    if probes:
        command = [compile_program("memtrack_ucx_host.c"), "probes_for_libucs"]
    profile = record(*command, options=["--ucx"], env=BOTH_DUMPS)
    assert (profile.stdout, profile.heaps) == ("done\n", {"libc.malloc"})
    assert not Path("ours").exists()


def test_it_cannot_be_added_to_a_running_process():
    stderr = heaptap("record", "--ucx", "-n", "no-such-program", status=125).stderr
    assert "heaptap exec --ucx" in stderr

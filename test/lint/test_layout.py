"""layout.py, on a small tree that is right until each test spoils it."""

import subprocess
import sys
from pathlib import Path

import pytest

TABLES = """
| Folder | Holds |
|---|---|
| `client/include/` | Headers |
| `client/base/` | What `client/malloc/` and the rest build on |
| `client/malloc/`, `client/python/` | Adapters |

| Folder | Holds |
|---|---|
| `daemon/base/` | Arrays |
| `daemon/report/text/` | Text |
| `daemon/report/` | Other formats |
"""

TREE = {
    "docs/architecture.md": TABLES,
    "common/ring.h": "#include <stdint.h>",
    "client/include/heaptap/api.h": "",
    "client/base/lock.h": '#include <heaptap/api.h>\n#include "common/ring.h"',
    "client/malloc/shim.h": '#include "client/base/lock.h"',
    "client/python/hooks.h": "",
    "daemon/base/array.h": '#include "proto/control.pb-c.h"\n#include "common/ring.h"',
    "daemon/report/text/table.h": '#include "daemon/base/array.h"',
    "daemon/report/formats.h": '#include "daemon/report/svg/box.h"\n#include "text/table.h"',
    "daemon/report/svg/box.h": '#include "daemon/report/formats.h"',
    "test/unit/unit.h": '#include "client/base/lock.h"\n#include "daemon/base/array.h"',
}


@pytest.fixture
def faults_with(tmp_path):
    def faults_with(files):
        for name, text in {**TREE, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        command = [sys.executable, Path(__file__).with_name("layout.py"), tmp_path]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == (1 if result.stderr else 0)
        return result.stderr.splitlines()

    return faults_with


def test_includes_that_run_downwards_pass(faults_with):
    assert faults_with({}) == []


@pytest.mark.parametrize("source, include", [
    ("client/base/new.c", '"client/malloc/shim.h"'),
    ("client/base/new.c", "<client/malloc/shim.h>"),
    ("client/base/new.c", '"../malloc/shim.h"'),
    ("client/base/inner/new.c", '"client/malloc/shim.h"'),
    ("client/malloc/new.c", '"client/python/hooks.h"'),
    ("client/python/new.c", '"client/malloc/shim.h"'),
    ("client/malloc/new.c", '"daemon/base/array.h"'),
    ("client/malloc/new.c", '"proto/control.pb-c.h"'),
    ("client/malloc/new.c", '"test/unit/unit.h"'),
    ("daemon/report/new.c", '"client/base/lock.h"'),
    ("daemon/report/new.c", "<heaptap/api.h>"),
    ("daemon/report/text/new.c", '"daemon/report/svg/box.h"'),
    ("common/new.c", '"client/base/lock.h"'),
    ("common/new.c", '"daemon/base/array.h"'),
    ("common/new.c", '"proto/control.pb-c.h"'),
])
def test_an_include_that_runs_the_wrong_way_fails(faults_with, source, include):
    [fault] = faults_with({source: f"\n#include {include}\n"})
    assert fault.startswith(f"{source}:2: ") and "may not include" in fault


def test_a_folder_with_no_row_fails(faults_with):
    [fault] = faults_with({"daemon/new/a.c": "", "daemon/new/b.c": ""})
    assert fault.startswith("daemon/new/ is in no layer")


def test_a_row_with_no_folder_fails(faults_with):
    [fault] = faults_with({"docs/architecture.md": TABLES + "| `daemon/gone/` | Nothing |\n"})
    assert "there is no folder daemon/gone/" in fault


def test_a_folder_may_hold_30_source_files_and_no_more(faults_with):
    assert faults_with({f"test/many/{n}.c": "" for n in range(30)}) == []
    assert faults_with({"test/many/meson.build": ""}) == []
    [fault] = faults_with({"test/many/test_more.py": ""})
    assert fault.startswith("test/many/ has 31 source files")


@pytest.mark.parametrize("folder", ["build-strict", ".git", "test/lint/node_modules"])
def test_files_that_are_not_ours_are_not_counted(faults_with, folder):
    assert faults_with({f"{folder}/{n}.js": "" for n in range(31)}) == []

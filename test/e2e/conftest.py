"""Keeps tests apart from each other and from any daemon that runs on this machine."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).with_name("support")))

import compile_cache  # noqa: E402
import harness  # noqa: E402


@pytest.fixture(autouse=True, scope="session")
def shared_compilations(tmp_path_factory: pytest.TempPathFactory) -> None:
    own = tmp_path_factory.getbasetemp()
    compile_cache.keep_in((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "compiled")


@pytest.fixture(autouse=True)
def isolation(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    # meson gives the last a random value.
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "DEBUGINFOD_URLS", "MALLOC_PERTURB_"):
        monkeypatch.delenv(name, raising=False)

    # A socket's path must fit 108 bytes, which one under tmp_path may not.
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        monkeypatch.setenv("HEAPTAP_SOCKET", f"{folder}/socket")
        yield
        harness.end_started_processes()

"""What the tests of libheaptap-memtrack share: building against it, and reading its dump."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import BUILD, Argument, compile_program, program_source

LIBRARIES = BUILD / "client/memtrack"
LINK = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lheaptap-memtrack"]


class Row(NamedTuple):
    size: int
    peak_size: int
    blocks: int
    peak_blocks: int


def read_dump(text: str) -> dict[str, Row]:
    """The rows by name, in their order. It reads UCX's dump too."""
    rows = re.findall(r"^ *(.*): size: +(\d+) / +(\d+)\tcount: +(\d+) / +(\d+)$", text, re.M)
    return {name: Row(*map(int, figures)) for name, *figures in rows}


def scenarios(source: str, prefix: str = "") -> list[str]:
    return re.findall(rf"^SCENARIO\(({prefix}\w+)\)", program_source(source).read_text(), re.M)


def program_fixture(source: str, *flags: Argument) -> Callable[..., Path]:
    """A fixture that builds the program once for a file of tests."""

    @pytest.fixture(scope="module")
    def built(tmp_path_factory: pytest.TempPathFactory) -> Path:
        output = str(tmp_path_factory.mktemp("built") / Path(source).stem)
        return compile_program(source, *flags, *LINK, libheaptap=True, output=output)

    return built

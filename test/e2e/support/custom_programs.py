"""The programs with allocators of their own, which the tests of --allocator share."""

import shutil
from pathlib import Path

from harness import compile_program, program_source


def build_odd(folder: Path, compiler: str) -> Path:
    """custom_odd.c, with its second half compiled from a file called second.c."""
    second = Path(shutil.copy(program_source("custom_odd.c"), folder / "second.c"))
    half = compile_program(second, "-c", "-DSECOND", compiler=compiler, output=f"{folder}/second.o")
    return compile_program("custom_odd.c", half, compiler=compiler, output=f"{folder}/odd")

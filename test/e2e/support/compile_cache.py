"""Lets the tests of one run, on all its workers, share the programs that they compile alike."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

# Flags that name no file and make the compiler write none beside its output.
PLAIN_FLAG = re.compile(r"-[DOfgl][\w=+-]*|-std=\S+|-Wl,-[\w,=-]+|-(pthread|shared|static|no-pie)")
PATH_FLAG = re.compile(r"(?:-[IL]|-Wl,-rpath,)?(/.*)")
SYSTEM_FOLDERS = [Path("/usr"), Path("/lib")]

_folder: Path | None = None


def keep_in(folder: Path) -> None:
    global _folder
    folder.mkdir(exist_ok=True)
    _folder = folder


def is_fixed(word: str, folders: Sequence[Path]) -> bool:
    if path := PATH_FLAG.fullmatch(word):
        return any(Path(path[1]).is_relative_to(each) for each in [*folders, *SYSTEM_FOLDERS])
    return bool(PLAIN_FLAG.fullmatch(word)) and word != "-gsplit-dwarf"


def build(command: Sequence[str], output: Path, fixed_folders: Sequence[Path],
          compile_it: Callable[[], object]) -> None:
    """Only a command whose files all lie in folders that no test changes is shared."""
    if not _folder or not all(is_fixed(word, fixed_folders) for word in command):
        compile_it()
        return

    kept = _folder / hashlib.sha256("\0".join(command).encode()).hexdigest()
    if kept.exists():
        output.unlink(missing_ok=True)  # it may be running
        shutil.copy(kept, output)
    else:
        compile_it()
        os.replace(shutil.copy(output, f"{kept}.{os.getpid()}"), kept)

"""Fails on an include that runs the wrong way, and on a folder with too many source files.

    python3 test/lint/layout.py [ROOT]

The layers are the rows of the folder tables in docs/architecture.md, lowest first. A folder may
include itself, the folders in earlier rows of its own side, and common/. The daemon may also
include proto/. A subfolder with no row belongs to its parent.
"""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

DOC = "docs/architecture.md"
MOST_FILES = 30
C_SUFFIXES = {".c", ".cc", ".h"}
SOURCE_SUFFIXES = C_SUFFIXES | {".css", ".go", ".js", ".mjs", ".ml", ".mli", ".py", ".rs", ".sh",
                                ".ts"}
COMMON, PROTO, PUBLIC_HEADERS = Path("common"), Path("proto"), Path("client/include")
SHARED_WITH: dict[str, list[Path]] = {"client": [COMMON], "daemon": [COMMON, PROTO], "common": []}

Rows = dict[Path, int]


def read_rows(root: Path) -> Rows:
    """The line of the doc whose first cell names each folder of the client and the daemon."""
    rows = {}
    for number, line in enumerate((root / DOC).read_text("utf-8").splitlines(), 1):
        if cell := re.match(r"\|((?:[ ,]*`[^`]+/`)+) *\|", line):
            for folder in re.findall(r"`((?:client|daemon)/[^`]+)`", cell[1]):
                rows[Path(folder)] = number
    return rows


def find_sources(root: Path) -> Iterator[Path]:
    for path, subfolders, names in os.walk(root):
        folder = Path(path).relative_to(root)
        unwanted = r"\..*|node_modules" if folder.parts else r"\..*|build.*"
        subfolders[:] = [name for name in subfolders if not re.fullmatch(unwanted, name)]
        yield from (folder / name for name in names if Path(name).suffix in SOURCE_SUFFIXES)


def layer_of(path: Path, rows: Rows) -> Path | None:
    return next((each for each in path.parents if each in rows or each in (COMMON, PROTO)), None)


def find_includes(root: Path, source: Path) -> Iterator[tuple[int, Path]]:
    """The line and the path of each of the project's own files that `source` includes."""
    for number, line in enumerate((root / source).read_text("utf-8").splitlines(), 1):
        if not (include := re.match(r'\s*#\s*include\s*(["<])(.+?)[">]', line)):
            continue
        quote, name = include.groups()
        folders = [source.parent] if quote == '"' else []
        paths = [folder / name for folder in [*folders, Path(), PUBLIC_HEADERS]]
        if found := next((path for path in paths if (root / path).is_file()), None):
            yield number, Path(os.path.normpath(found))
        elif Path(name).parent == PROTO:  # The build generates these.
            yield number, Path(name)


def may_include(layer: Path, other: Path | None, rows: Rows) -> bool:
    side = layer.parts[0]
    if other == layer or other in SHARED_WITH[side]:
        return True
    return other is not None and other.parts[0] == side and rows[other] < rows[layer]


def find_faults(root: Path) -> Iterator[str]:
    rows = read_rows(root)
    sources = sorted(find_sources(root))

    for folder, count in Counter(source.parent for source in sources).items():
        if count > MOST_FILES:
            yield f"{folder}/ has {count} source files; split it into folders of up to {MOST_FILES}"

    for folder, number in rows.items():
        if not (root / folder).is_dir():
            yield f"{DOC}:{number}: there is no folder {folder}/; correct the table"

    for source in sources:
        if source.parts[0] not in SHARED_WITH or source.suffix not in C_SUFFIXES:
            continue
        if not (layer := layer_of(source, rows)):
            yield f"{source.parent}/ is in no layer; give it a row in {DOC}"
            continue
        for number, header in find_includes(root, source):
            if not may_include(layer, layer_of(header, rows), rows):
                yield f"{source}:{number}: {layer}/ may not include {header}; see {DOC}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2]
    faults = dict.fromkeys(find_faults(root))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

"""Looks at the code of a process that heaptap may have attached to."""

import struct
from pathlib import Path

PT_LOAD, PF_X = 1, 1


def code_segments(image: bytes) -> list[tuple[int, int]]:
    """The file offsets at which each starts and ends."""
    (table,), (count,) = struct.unpack_from("Q", image, 32), struct.unpack_from("H", image, 56)
    headers = (struct.unpack_from("IIQQQQQQ", image, table + 56 * i) for i in range(count))
    return [(offset, offset + size) for kind, flags, offset, _, _, size, _, _ in headers
            if kind == PT_LOAD and flags & PF_X]


def changed_code(pid: int) -> set[str]:
    """The names of the files whose code in the process differs from that on disk."""
    changed = set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            addresses, rights, offset_text, _, _, *name = line.split(maxsplit=5)
            if "x" not in rights or not name or not Path(name[0]).is_file():
                continue
            start, end = (int(each, 16) for each in addresses.split("-"))
            offset, image = int(offset_text, 16), Path(name[0]).read_bytes()
            for first, last in code_segments(image):
                first, last = max(first, offset), min(last, offset + end - start)
                memory.seek(start + first - offset)
                if first < last and memory.read(last - first) != image[first:last]:
                    changed.add(Path(name[0]).name)
    return changed

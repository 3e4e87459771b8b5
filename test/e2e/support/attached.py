"""Looks at the code of a process that heaptap may have attached to."""

import operator
import struct
from collections.abc import Callable
from pathlib import Path

PT_LOAD, PF_X = 1, 1
JUMP, JUMP_SIZE = 0xE9, 5
PADDING = set(bytes.fromhex("90 cc 66 2e 0f 1f 40 44 80 84 00"))  # the bytes of every long nop


def code_segments(image: bytes) -> list[tuple[int, int]]:
    """The file offsets at which each starts and ends."""
    (table,), (count,) = struct.unpack_from("Q", image, 32), struct.unpack_from("H", image, 56)
    headers = (struct.unpack_from("IIQQQQQQ", image, table + 56 * i) for i in range(count))
    return [(offset, offset + size) for kind, flags, offset, _, _, size, _, _ in headers
            if kind == PT_LOAD and flags & PF_X]


def differs_outside_padding(code: bytes, original: bytes) -> bool:
    """A jump that a hook has put in the padding between functions stays for good."""
    at = len(code) if code == original else 0
    while at < len(code):
        if code[at:at + 64] == original[at:at + 64]:
            at += 64
        elif code[at] == original[at]:
            at += 1
        elif code[at] == JUMP and set(original[at:at + JUMP_SIZE]) <= PADDING:
            at += JUMP_SIZE
        else:
            return True
    return False


def changed_code(pid: int, differs: Callable[[bytes, bytes], bool] = operator.ne) -> set[str]:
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
                if first < last and differs(memory.read(last - first), image[first:last]):
                    changed.add(Path(name[0]).name)
    return changed

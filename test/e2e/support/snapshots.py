"""Reads from a recording what no report gives exactly: its snapshots, RSS and loss counts."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pprof import Fields, _integers, _message, _messages, _one


class Snapshot(NamedTuple):
    name: str  # empty for a timed snapshot
    time_ns: int
    resident_bytes: list[int]  # of each running process


def _chunks(path: str) -> Iterator[Fields]:
    """As far as they are whole, since a daemon may be appending."""
    data = Path(path).read_bytes()
    at = 12
    while at + 16 <= len(data):
        size, inflated_size = struct.unpack_from("<II", data, at)
        at += 16 + size
        if at <= len(data):
            body = data[at - size:at]
            yield _message(zlib.decompress(body) if inflated_size else body)


def read(path: str) -> list[Snapshot]:
    strings = [""]
    resident: list[int] = []
    snapshots = []
    for chunk in _chunks(path):
        strings += [raw.decode(errors="replace") for raw in chunk.get(1, [])]
        resident += [size for sizes in _messages(chunk, 10) for size in _integers(sizes, 3)]
        for snapshot in _messages(chunk, 11):
            snapshots.append(Snapshot(strings[_one(snapshot, 2)], _one(snapshot, 1), resident))
            resident = []
    return snapshots


def named(path: str) -> dict[str, Snapshot]:
    """Empty until the file exists."""
    return {each.name: each for each in read(path) if each.name} if Path(path).exists() else {}


def lost_bytes(path: str) -> int:
    heaps = (heap for chunk in _chunks(path) for heap in _messages(chunk, 6))
    return sum({_one(heap, 1): _one(heap, 9) for heap in heaps}.values())

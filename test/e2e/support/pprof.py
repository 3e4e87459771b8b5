"""A minimal pprof reader that shares no code with the product."""

import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Fields = dict[int, list[Any]]


class Frame(NamedTuple):
    function: str
    file: str
    line: int


@dataclass
class Sample:
    frames: list[Frame]  # leaf first
    values: dict[str, int]  # by sample type, such as "inuse_space"
    labels: dict[str, str]

    @property
    def functions(self) -> list[str]:
        """The names on the stack, leaf first, without C++ parameter lists."""
        return [frame.function.split("(")[0] for frame in self.frames]

    def passes_through(self, site: str) -> bool:
        """`site` is FUNCTION, or FUNCTION:LINE."""
        name, _, line = site.rpartition(":")
        if not line.isdigit():
            return site in self.functions
        return (name, int(line)) in zip(self.functions, (frame.line for frame in self.frames))


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value - (value >> 63 << 64), at


def _message(data: bytes) -> Fields:
    fields: Fields = {}
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        value: Any
        if key & 7 == 1:  # eight bytes, which only recordings have
            at += 8
            continue
        value, at = _varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        elif key & 7 != 0:
            raise ValueError(f"wire type {key & 7} does not occur in pprof")
        fields.setdefault(key >> 3, []).append(value)
    return fields


def _messages(fields: Fields, number: int) -> Iterator[Fields]:
    return map(_message, fields.get(number, []))


def _integers(fields: Fields, number: int) -> Iterator[int]:
    for item in fields.get(number, []):
        if isinstance(item, int):
            yield item
            continue
        at = 0
        while at < len(item):
            value, at = _varint(item, at)
            yield value


def _one(fields: Fields, number: int) -> int:
    return int(fields.get(number, [0])[-1])


def read(path: Path) -> list[Sample]:
    top = _message(gzip.decompress(path.read_bytes()))
    text = [raw.decode(errors="replace") for raw in top[6]]
    types = [text[_one(kind, 1)] for kind in _messages(top, 1)]
    functions = {
        _one(function, 1): (text[_one(function, 2)], text[_one(function, 4)])
        for function in _messages(top, 5)
    }
    locations = {
        _one(place, 1): [
            Frame(*functions[_one(line, 1)], _one(line, 2)) for line in _messages(place, 4)
        ]
        for place in _messages(top, 4)
    }
    return [
        Sample(
            frames=[frame for place in _integers(sample, 1) for frame in locations[place]],
            values=dict(zip(types, _integers(sample, 2), strict=True)),
            labels={
                text[_one(label, 1)]: text[_one(label, 2)] or str(_one(label, 3))
                for label in _messages(sample, 3)
            },
        )
        for sample in _messages(top, 2)
    ]


def time_of(file: bytes) -> float:
    """In seconds since 1970."""
    return _one(_message(gzip.decompress(file)), 9) / 1e9


def total(samples: list[Sample], site: str, metric: str) -> int:
    """Sums `metric` over the stacks that match `site`: FUNCTION, HEAP@FUNCTION or HEAP@."""
    heap, _, site = site.rpartition("@")
    return sum(
        sample.values[metric]
        for sample in samples
        if (not site or sample.passes_through(site))
        and (not heap or sample.labels.get("heap") == heap)
    )

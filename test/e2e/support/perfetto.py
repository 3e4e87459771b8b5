"""Reads a Perfetto trace by the rules that its importer applies, and asserts that none is broken.

It shares no code and no schema with the product.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pprof import Fields, Frame, _message

Place = tuple[str, bytes, int]  # a module's path and build id, and an address in it
Stack = tuple[tuple[Place, str], ...]  # outermost first, with each frame's name

CLEARED, NEEDS_STATE = 1, 2
NAMES, FRAMES, STACKS, BUILD_IDS, PATHS, MAPPINGS = 5, 6, 7, 16, 17, 19
FIGURES = {"allocated": 2, "freed": 3, "allocations": 5, "frees": 6, "peak": 8, "peak_blocks": 9}


@dataclass
class Heap:
    """One sequence: a heap of one process."""

    name: str = ""
    pid: int = 0
    packets: int = 0
    is_open: bool = False
    interned: dict[tuple[int, int], Any] = field(default_factory=dict)
    stacks: dict[Stack, Counter[str]] = field(default_factory=dict)
    dumps: list[tuple[int, Counter[str]]] = field(default_factory=list)  # times and totals

    @property
    def totals(self) -> Counter[str]:
        return sum(self.stacks.values(), Counter())


@dataclass
class Trace:
    processes: dict[int, str] = field(default_factory=dict)
    heaps: list[Heap] = field(default_factory=list)
    symbols: dict[Place, list[Frame]] = field(default_factory=dict)  # innermost first


def _one(message: Fields, number: int, default: Any = 0) -> Any:
    (value,) = message.get(number, [default])
    return value


def _text(data: bytes) -> str:
    text = data.decode()
    assert text.isprintable()
    return text


def _entry(known: dict[tuple[int, int], Any], kind: int, entry: Fields) -> Any:
    """A packed list, or an id that was not given before, is a KeyError."""
    if kind == MAPPINGS:
        assert _one(entry, 4) <= _one(entry, 5)
        path = "".join("/" + _text(known[PATHS, part]) for part in entry[7])
        return path, known[BUILD_IDS, _one(entry, 2)]
    if kind == FRAMES:
        name = _text(known[NAMES, _one(entry, 2)])
        assert name
        return (*known[MAPPINGS, _one(entry, 3)], _one(entry, 4)), name
    if kind == STACKS:
        stack = tuple(known[FRAMES, frame] for frame in entry[2])
        assert (0, hash(stack)) not in known, "one stack has two ids"
        known[0, hash(stack)] = stack
        return stack
    return _one(entry, 2, b"")


def _intern(heap: Heap, data: Fields) -> None:
    for kind in NAMES, BUILD_IDS, PATHS, MAPPINGS, FRAMES, STACKS:
        for entry in map(_message, data.pop(kind, [])):
            key = kind, _one(entry, 1)
            assert key[1] > 0 and key not in heap.interned
            heap.interned[key] = _entry(heap.interned, kind, entry)
    assert not data


def _add_sample(heap: Heap, sample: Fields) -> None:
    stack = heap.interned[STACKS, _one(sample, 1)]
    now = Counter({name: _one(sample, number) for name, number in FIGURES.items()})
    assert not heap.stacks.get(stack, Counter()) - now, "a running total fell"
    assert now["freed"] <= now["allocated"] and now["frees"] <= now["allocations"]
    assert not (now["peak"] and now["allocated"]), "the peak hides the totals"
    heap.stacks[stack] = now


def _add_dump(trace: Trace, heap: Heap, profile: Fields) -> None:
    assert _one(profile, 7) == heap.packets
    dump = _message(_one(profile, 5))
    owner = _one(dump, 1), _text(_one(dump, 11))
    if heap.packets == 0:
        assert owner not in [(other.pid, other.name) for other in trace.heaps]
        heap.pid, heap.name = owner
        trace.heaps.append(heap)
    assert owner == (heap.pid, heap.name) and heap.pid in trace.processes
    assert not set(heap.name) & set(":'\"") and _one(dump, 13) > 0
    heap.packets += 1

    for sample in dump[2]:
        _add_sample(heap, _message(sample))
    heap.is_open = _one(profile, 6)
    if not heap.is_open:
        assert not heap.dumps or heap.dumps[-1][0] <= _one(dump, 9)
        heap.dumps.append((_one(dump, 9), heap.totals))


def _add_symbols(trace: Trace, module: Fields) -> None:
    for address in map(_message, module[3]):
        place = _text(_one(module, 1)), _one(module, 2, b""), _one(address, 1)
        assert place not in trace.symbols
        trace.symbols[place] = [
            Frame(_text(_one(line, 1)), _text(_one(line, 2, b"")), _one(line, 3))
            for line in map(_message, address[2])
        ]


def read(path: str | Path) -> Trace:
    trace = Trace()
    sequences: dict[int, Heap] = {}
    order: list[tuple[int, int]] = []  # each packet's stage and time

    for packet in map(_message, _message(Path(path).read_bytes())[1]):
        sequence = _one(packet, 10)
        assert sequence and _one(packet, 13) == (NEEDS_STATE if sequence in sequences else CLEARED)
        heap = sequences.setdefault(sequence, Heap())
        (kind,) = set(packet) - {8, 10, 13}
        body = _message(_one(packet, kind))
        order.append(({6: 0, 2: 1, 12: 2, 37: 2, 61: 3}[kind], _one(packet, 8)))

        if kind == 6:
            assert {_one(_message(clock), 1) for clock in body[1]} == {4, 6}
        elif kind == 2:
            for process in map(_message, body[1]):
                assert _one(process, 1) not in {0, *trace.processes}
                trace.processes[_one(process, 1)] = _text(process[3][0])
        elif kind == 12:
            _intern(heap, body)
        elif kind == 37:
            _add_dump(trace, heap, body)
        else:
            _add_symbols(trace, body)

    # The importer sorts packets by time, and the order must hold then too.
    assert order[0][0] == 0
    for packets in order, sorted(order, key=lambda packet: packet[1]):
        stages = [stage for stage, _ in packets]
        assert stages == sorted(stages)
    assert not any(heap.is_open for heap in trace.heaps)
    assert set(trace.symbols) <= {
        place for heap in trace.heaps for stack in heap.stacks for place, _ in stack
    }
    return trace

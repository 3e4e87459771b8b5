"""Reads what a search for leaks found. The benchmark uses it too, so it needs no pytest."""

import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Search:
    leaked: dict[str, int]  # bytes, by the innermost function
    held: float
    unknown: str | None  # the cause
    pause: float  # in seconds


def read_search(heaptap: str | Path, recording: str) -> Search | None:
    """None if the recording's process has not been searched."""
    def report(*options: str) -> str:
        return subprocess.run([heaptap, "report", recording, "--format", *options],
                              capture_output=True, text=True).stdout

    if not (searches := json.loads(report("json")).get("searches")):
        return None
    [search] = searches
    leaked: Counter[str] = Counter()
    for line in report("folded", "--metric", "leaked").splitlines():
        stack, _, size = line.rpartition(" ")
        leaked[stack.rpartition(";")[2]] += int(size)
    assert abs(sum(leaked.values()) - search["lost"] - search["lost_with_owner"]) <= 1 + len(leaked)
    return Search(dict(leaked), search["held"], search.get("unknown"), search["pause"])

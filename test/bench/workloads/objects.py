"""Allocation-heavy CPython workload: builds, serialises and parses nested records.

Run with PYTHONMALLOC=malloc to send every object through the C allocator.
"""

import json
import sys


def build(count: int) -> list[dict[str, object]]:
    return [
        {"id": i, "name": f"item-{i}", "tags": [str(i % 97), str(i % 89)]} for i in range(count)
    ]


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    total = 0
    for _ in range(rounds):
        total += len(json.loads(json.dumps(build(20_000))))
    print(total)


if __name__ == "__main__":
    main()

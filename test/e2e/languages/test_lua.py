"""docs/examples/lua_host.c, on the real interpreter."""

from pathlib import Path

import harness
from daemon import profile_from
from harness import BUILD, ROOT, heaptap

HOST = BUILD / "docs/examples/lua_host"


def live_at_the_end(script, status=0):
    """Bytes by Lua stack, outermost first. Their total is what Lua counts."""
    if not HOST.exists():
        harness.missing("the Lua example, which needs liblua5.4-dev,")
    result = heaptap("record", "-i", 1, "--heap", "lua", "--no-leaks", "-o", "lua.heaptap", "--",
                     HOST, script, status=status)
    sizes = {}
    for sample in profile_from("report", "lua.heaptap@done").samples:
        stack = " ".join(f"{frame.function}:{frame.line}" for frame in reversed(sample.frames))
        sizes[stack] = sizes.get(stack, 0) + sample.values["inuse_space"]
    assert result.stdout == f"Lua counts {sum(sizes.values())} bytes\n"
    return sizes


def test_a_coroutine_has_its_own_frames_and_the_total_is_luas():
    sizes = live_at_the_end(ROOT / "docs/examples/inventory.lua")

    # A string has a header of 24 bytes and a terminator, and a table's slot takes 16 bytes.
    assert sizes["anonymous:8 describe:3"] // 1000 in range(1004 + 25, 1004 + 30)
    assert sizes["main chunk:19 stock:14"] // 1024 == 16


def test_frames_stay_right_as_stacks_move_errors_unwind_and_coroutines_die():
    Path("hard.lua").write_text("""\
        Kept = {}
        local function keep(n) Kept[n] = string.rep("x", n * 100000) end
        local function dive(n, bottom) if n == 0 then bottom() else dive(n - 1, bottom) end end
        dive(5000, function() keep(1) end)
        local _ = pcall(dive, 50, error) or keep(2)
        _ = pcall(dive, 500, error) or keep(3)
        for _ = 1, 20 do coroutine.wrap(dive)(300, coroutine.yield) collectgarbage() end
        local worker = coroutine.wrap(function() coroutine.yield() keep(4) error() end)
        worker() keep(5)
        pcall(worker) keep(6)
        error("the end")
    """)
    sizes = live_at_the_end("hard.lua", status=1)

    assert {stack: size // 100000 for stack, size in sizes.items() if "keep" in stack and size} == {
        "keep:2": 1, "main chunk:5 keep:2": 2, "main chunk:6 keep:2": 3, "anonymous:8 keep:2": 4,
        "main chunk:9 keep:2": 5, "main chunk:10 keep:2": 6,
    }

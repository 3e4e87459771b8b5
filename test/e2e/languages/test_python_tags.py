"""`heaptap.tag` among tasks, threads and generators, on each interpreter of the build."""

import textwrap

import pytest

from pythons import INTERPRETERS, Python

# keep(N) holds a block of N units, which is sure to be sampled and weighs its size.
UNIT = 200_000
PRELUDE = f"""
import asyncio, contextlib, contextvars, gc, os, threading
from heaptap import tag
kept = []
def keep(units):
    kept.append(bytes(units * {UNIT}))
"""


@pytest.fixture(params=INTERPRETERS)
def python(request):
    return Python(request.param)


def tags_of(python, script, heap="python", site="keep"):
    """The tag of each large block of `site`, by its units. Any exception fails the run."""
    profile = python.record(PRELUDE + textwrap.dedent(script) + "os._exit(0)\n", interval="8k")
    assert "Traceback" not in profile.stderr
    return {
        sample.values["inuse_space"] // UNIT: sample.labels.get("tag")
        for sample in profile.samples
        if sample.labels["heap"] == heap and sample.values["inuse_space"] >= UNIT
        and sample.passes_through(site)
    }


@pytest.mark.parametrize("heap", ["python", "libc.malloc"])
def test_tasks_that_take_turns_keep_their_own_tags(python, heap):
    assert tags_of(python, """
        async def handle(name, units):
            with tag(name):
                await asyncio.sleep(0)
                keep(units)
                await asyncio.sleep(0)
        async def first():
            await handle("a", 1)
            keep(2)
        async def bystander():
            await asyncio.sleep(0)
            keep(4)
        async def main():
            await asyncio.gather(first(), handle("b", 3), bystander())
        asyncio.run(main())
    """, heap) == {1: "a", 2: None, 3: "b", 4: None}


def test_children_inherit_a_tag_and_keep_it_after_the_parent_has_left_it(python):
    assert tags_of(python, """
        async def child():
            keep(2)
            with tag("child"):
                await asyncio.sleep(0)
                keep(3)
            keep(4)
        async def main():
            with tag("parent"):
                task = asyncio.create_task(child())
                asyncio.get_running_loop().call_soon(keep, 5)
            await asyncio.sleep(0)
            keep(1)
            await task
        asyncio.run(main())
    """) == {1: None, 2: "parent", 3: "child", 4: "parent", 5: "parent"}


def test_a_thread_has_a_tag_only_if_it_is_given_the_context(python):
    assert tags_of(python, """
        async def main():
            with tag("a"):
                await asyncio.to_thread(keep, 1)
                await asyncio.get_running_loop().run_in_executor(None, keep, 2)
                thread = threading.Thread(target=lambda: keep(3))
                thread.start()
                thread.join()
        asyncio.run(main())
    """) == {1: "a", 2: None, 3: None}


def test_malloc_without_the_gil_has_the_tag_of_its_own_thread(python):
    assert tags_of(python, f"""
        import ctypes
        malloc = ctypes.CDLL(None).malloc
        both_are_tagged = threading.Barrier(2)
        def work(name, units):
            with tag(name):
                both_are_tagged.wait()
                malloc(units * {UNIT})
                both_are_tagged.wait()
        thread = threading.Thread(target=work, args=("other", 11))
        thread.start()
        work("main", 12)
        thread.join()
    """, "libc.malloc", "work") == {11: "other", 12: "main"}


def test_one_tag_object_serves_many_tasks_and_may_nest(python):
    assert tags_of(python, """
        shared = tag("shared")
        async def early():
            with shared:
                await asyncio.sleep(0)
            keep(1)
        async def late():
            with shared:
                with tag("between"):
                    with shared:
                        await asyncio.sleep(0)
                        keep(2)
                    keep(3)
                keep(4)
            keep(5)
        async def main():
            await asyncio.gather(early(), late())
        asyncio.run(main())
    """) == {1: None, 2: "shared", 3: "between", 4: "shared", 5: None}


def test_a_decorator_covers_a_call_or_a_whole_coroutine(python):
    assert tags_of(python, """
        @tag("plain")
        def plain(units):
            return keep(units) or "result"
        @tag("coroutine")
        async def coroutine(units):
            await asyncio.sleep(0)
            return keep(units) or "result"
        async def main():
            task = asyncio.create_task(coroutine(units=2))
            await asyncio.sleep(0)
            keep(3)
            assert plain(units=1) == await task == "result"
            keep(4)
        assert coroutine.__name__ == "coroutine"
        asyncio.run(main())
    """) == {1: "plain", 2: "coroutine", 3: None, 4: None}


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_generator_cannot_be_decorated(kind):
    script = f"\nimport heaptap\n@heaptap.tag('a')\n{kind} rows(): yield"
    complaint = Python(INTERPRETERS[0]).run(script, status=1).stderr
    assert "cannot decorate <function rows" in complaint and "around the code that" in complaint


def test_a_cancelled_task_and_a_context_manager_end_their_tags(python):
    assert tags_of(python, """
        @contextlib.asynccontextmanager
        async def request(name):
            with tag(name):
                yield
        async def handle():
            try:
                async with request("a"):
                    keep(1)
                    await asyncio.Future()
            except asyncio.CancelledError:
                keep(2)
        async def main():
            task = asyncio.create_task(handle())
            await asyncio.sleep(0)
            task.cancel()
            await task
        asyncio.run(main())
    """) == {1: "a", 2: None}


@pytest.mark.parametrize("ending", ["rows.aclose()", "anext(rows, None)"])
def test_a_generator_that_another_task_ends_takes_its_tag_from_the_first_alone(python, ending):
    assert tags_of(python, f"""
        async def generate():
            with tag("rows"):
                yield
        async def end(rows):
            with tag("other"):
                await {ending}
                keep(2)
        async def main():
            with tag("main"):
                rows = generate()
                await anext(rows)
                keep(1)
                await asyncio.create_task(end(rows))
                keep(3)
            keep(4)
        asyncio.run(main())
    """) == {1: "rows", 2: "other", 3: "main", 4: None}


def test_the_collector_may_close_tagged_generators_while_a_context_changes(python):
    assert tags_of(python, """
        def generate(cycle):
            with tag("garbage"):
                yield
        variable = contextvars.ContextVar("number")
        for number in range(3000):
            gc.set_threshold(1 + number % 30)
            cycle = []
            cycle.append(generate(cycle))
            next(cycle[0])
            del cycle
            for _ in range(3):
                variable.set(number)
        gc.collect()
        keep(1)
    """) == {1: None}


def test_the_tag_is_found_among_many_variables(python):
    assert tags_of(python, """
        contextvars.ContextVar("heaptap.tag").set((1, "two"))
        contextvars.ContextVar("h\\u00e9aptap").set(None)
        for units in range(1, 7):
            for number in range(4 ** units):
                contextvars.ContextVar(str(number)).set(number)
            with tag(str(units)):
                keep(units)
    """) == {units: str(units) for units in range(1, 7)}


def test_an_endless_chain_of_callbacks_holds_no_more_and_more_scopes(python):
    assert python.run("""
        import asyncio, heaptap
        async def main():
            loop = asyncio.get_running_loop()
            done = loop.create_future()
            def tick(left):
                if not left:
                    return done.set_result(len(heaptap._native.scopes.get()))
                with heaptap.tag("tick"):
                    loop.call_soon(tick, left - 1)
            tick(1000)
            print(await done)
        asyncio.run(main())
    """).stdout == "2\n"


def test_the_inner_of_a_c_tag_and_a_python_tag_wins(python):
    assert tags_of(python, """
        import ctypes
        library = ctypes.CDLL(None)
        library.heaptap_set_tag(library.heaptap_tag_named(b"host"))
        with tag("script"):
            keep(1)
            before = library.heaptap_set_tag(library.heaptap_tag_named(b"extension"))
            keep(2)
            library.heaptap_set_tag(before)
            with tag(""):
                keep(3)
        keep(4)
    """) == {1: "script", 2: "extension", 3: None, 4: "host"}

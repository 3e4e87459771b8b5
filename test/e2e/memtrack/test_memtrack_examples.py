"""The examples that docs/named-allocation.md and docs/checker.md quote."""

import re

import pytest

from harness import BUILD, ROOT, run
from memtrack import Row, read_dump

EXAMPLES = BUILD / "docs/examples"

pytestmark = pytest.mark.skipif(
    not (EXAMPLES / "named").exists(), reason="built with -Dexamples=false"
)


def test_named_prints_the_dump_that_its_page_shows():
    words = ["to", "be", "or", "not"]
    stdout = run(EXAMPLES / "named", *words, env={"HEAPTAP_MEMTRACK_DEST": "stdout"}).stdout
    size = sum(len(word) + 1 for word in words)
    assert read_dump(stdout)["word"] == Row(size, size, 4, 4)
    assert stdout in (ROOT / "docs/named-allocation.md").read_text()


def test_checker_leaks_as_its_page_shows_and_only_when_failures_are_injected():
    def without_addresses(text):
        return re.sub(r"0x\w+|\S*docs/examples/", "", text)

    env = {"HEAPTAP_MEMTRACK_FAIL_ONE_IN": 5, "HEAPTAP_MEMTRACK_SEED": 1}
    stderr = run(EXAMPLES / "checker", env=env).stderr
    assert stderr.endswith("blocks leaked\n")
    assert without_addresses(stderr) in without_addresses((ROOT / "docs/checker.md").read_text())
    assert run(EXAMPLES / "checker").stderr == ""


def test_domains_prints_main_and_its_caller():
    modules = re.findall(r"^0x\w+ in .*/(.*)$", run(EXAMPLES / "domains").stdout, re.M)
    assert modules == ["domains", "libc.so.6"]

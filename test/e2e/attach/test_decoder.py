"""The instruction decoder agrees with objdump on whole libraries."""

import os
import platform
import re
import subprocess
from itertools import islice

import pytest

from harness import BUILD, run, tool

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it decodes x86-64")

# glibc has hand-written AVX-512, transactions and x87. The variable lists more, with colons.
BINARIES = os.environ.get("HEAPTAP_DECODED", "libc.so.6").split(":")

LINE = re.compile(r" *([0-9a-f]+):\t([0-9a-f ]+)\t(.*)")
BRANCH = re.compile(r"\b(?:j[a-z]+|call|loop[a-z]*|xbegin)(?:,p[nt])? +(?:0x)?([0-9a-f]+)(?: |$)")
RELATIVE = re.compile(r"\(%[re]ip\).*# (?:0x)?([0-9a-f]+)")
FWAIT = "9b"


def disassemble(path):
    """Each instruction's address, bytes and text."""
    command = [tool("objdump"), "--disassemble", "--insn-width=15", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as objdump:
        for found in filter(None, map(LINE.match, objdump.stdout)):
            address, code, text = int(found[1], 16), found[2].replace(" ", ""), found[3]
            # To objdump, fwait is a part of the next instruction.
            if code.startswith(FWAIT) and code != FWAIT:
                address, code = address + 1, code.removeprefix(FWAIT)
            yield address, code, text


def expected_answer(code, text):
    targets = [found[1] if (found := each.search(text)) else "0" for each in (BRANCH, RELATIVE)]
    return f"{len(code) // 2:x} {targets[0]} {targets[1]}"


def disagreements(instructions):
    # More bytes follow each, so that the decoder has to find its end.
    questions = "".join(f"{address:x} 0 {code}{'cc' * 8}\n" for address, code, _ in instructions)
    answers = run(BUILD / "test/e2e/decoder_tool", "decode", stdin=questions).stdout.splitlines()
    return [f"{address:x} {code} {text}: {answer}"
            for (address, code, text), answer in zip(instructions, answers, strict=True)
            if answer != expected_answer(code, text)]


@pytest.mark.parametrize("name", BINARIES)
def test_lengths_and_targets_are_those_that_objdump_gives(name):
    instructions = disassemble(run(tool("cc"), f"-print-file-name={name}").stdout.strip())
    count, wrong = 0, []
    while batch := list(islice(instructions, 500_000)):
        count += len(batch)
        wrong += disagreements(batch)

    assert count > 1000
    assert not wrong, f"{len(wrong)} of {count}:\n" + "\n".join(wrong[:40])

"""--help, and the man pages and the bash completion that are made from it."""

import os
import re

import pytest

from harness import BUILD, HEAPTAP, ROOT, heaptap, run, tool

HEAPTAPD = BUILD / "daemon/heaptapd"


def commands():
    return re.findall(r"^  (\w+)  ", heaptap("--help").stdout, re.MULTILINE)


@pytest.fixture(scope="module")
def helps():
    """Each command line, such as `heaptap record`, with its help."""
    lines = [[HEAPTAP], [HEAPTAPD], *([HEAPTAP, name] for name in commands())]
    return {(line[0].name, *line[1:]): run(*line, "--help").stdout for line in lines}


def complete(*words):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _heaptap "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    completion = ROOT / "daemon/packaging/completion.bash"
    result = run(tool("bash"), "-c", script, completion, BUILD / "daemon" / words[0], *words[1:])
    assert not result.stderr
    return result.stdout.split()


def test_every_command_has_help_with_an_example_of_itself(helps):
    assert ("heaptap", "record") in helps
    for words, text in helps.items():
        _, examples = re.split(r"^Examples?:$", text, flags=re.MULTILINE)
        assert re.search(rf"^  .*\b{' '.join(words)}\b", examples, re.MULTILINE), words


def test_both_tools_print_the_version_of_the_project():
    version = re.search(r" version: '(.*)'", (ROOT / "meson.build").read_text())[1]
    for program in HEAPTAP, HEAPTAPD:
        assert run(program, "--version").stdout == f"{program.name} {version}\n"


def test_each_man_page_renders_without_warnings_and_holds_every_line_of_the_help(helps):
    for words, text in helps.items():
        page = BUILD / f"docs/man/man1/{'-'.join(words)}.1"
        result = run(tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", page)
        assert not result.stderr

        rendered = " ".join(re.sub(r"heaptap-(\w+)\(1\)", r"\1", result.stdout).split())
        for line in text.replace("Usage:", "").splitlines():
            is_heading = re.fullmatch(r"\w+:", line)
            assert is_heading or " ".join(line.split()) in rendered, (words, line)


def test_completion_offers_every_command():
    assert complete("heaptap", "") == commands()


def test_completion_offers_pids_where_a_command_takes_one():
    assert str(os.getpid()) in complete("heaptap", "inspect", "")
    assert complete("heaptap", "report", "") == []


def test_completion_offers_every_option_of_every_command(helps):
    for words, text in helps.items():
        options = re.findall(r"^  (?:-\w,|   ) (--\S+)", text, re.MULTILINE)
        assert complete(*words, "--") == options, words


@pytest.mark.parametrize("words, expected", [
    (["rec"], ["record"]),
    (["record", "--transport", ""], ["ring", "socket"]),
    (["report", "--metric", ""], ["live", "peak", "allocated", "resident", "leaked", "held"]),
    (["report", "--metric", "=", "p"], ["peak"]),
    (["diff", "--format", "s"], ["svg"]),
    (["record", "--blocks", "--no-c"], ["--no-children"]),
    (["record", "--interval", ""], []),
    (["record", "--", "ls", "--he"], []),
])
def test_completion_follows_what_came_before(words, expected):
    assert complete("heaptap", *words) == expected

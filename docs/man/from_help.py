"""Writes the man pages of heaptap, its commands and heaptapd from what their --help prints.

usage: from_help.py HEAPTAP HEAPTAPD FOLDER [RUNNER...]
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

OPTION = re.compile(r"  (?:(-\w), |    )(--\S+)(?: (\S+))?(.*)")


def escape(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("^", r"\(ha"), ("~", r"\(ti"):
        text = text.replace(plain, roff)
    return r"\&" + text if text.startswith(".") else text


def bold(text: str) -> str:
    return rf"\fB{escape(text)}\fR"


def verbatim(lines: list[str]) -> list[str]:
    return [".nf", *map(escape, textwrap.dedent("\n".join(lines)).splitlines()), ".fi"]


def option_list(lines: list[str]) -> list[str]:
    roff = []
    for line in lines:
        if option := OPTION.fullmatch(line):
            letter, name, value, line = option.groups()
            names = ", ".join(bold(word) for word in (letter, name) if word)
            roff += [".TP", names + (rf" \fI{escape(value)}\fR" if value else "")]
        if line.strip():
            roff.append(escape(line.strip()))
    return roff


def command_list(lines: list[str]) -> list[str]:
    roff = []
    for name, summary in (line.split(maxsplit=1) for line in lines):
        roff += [".TP", bold(f"heaptap-{name}") + "(1)", escape(summary)]
    return roff


def prose(lines: list[str]) -> list[str]:
    """A paragraph with indented lines is a table, and keeps its layout."""
    is_table = any(line.startswith(" ") for line in lines)
    return [".PP", *(verbatim(lines) if is_table else map(escape, lines))]


def page(name: str, help_text: str, version: str, related: list[str]) -> str:
    usage, summary, *paragraphs = (part.splitlines() for part in help_text.split("\n\n"))
    title = escape(" ".join(summary).rstrip("."))
    sections: dict[str, list[str]] = {
        "NAME": [rf"{escape(name)} \- {title[0].lower()}{title[1:]}"],
        "SYNOPSIS": verbatim([line[len("Usage: "):] for line in usage]),
        "DESCRIPTION": [title + "."],
        "COMMANDS": [],
        "OPTIONS": [],
        "EXAMPLES": [],
        "SEE ALSO": [", ".join(bold(other) + "(1)" for other in related if other != name)],
    }
    for heading, *lines in paragraphs:
        if heading == "Commands:":
            sections["COMMANDS"] += command_list(lines)
        elif heading == "Options:":
            sections["OPTIONS"] += option_list(lines)
        elif heading in ("Example:", "Examples:"):
            sections["EXAMPLES"] += verbatim(lines)
        else:
            sections["DESCRIPTION"] += prose([heading, *lines])

    moment = time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time())))
    roff = [f'.TH {name.upper()} 1 {time.strftime("%F", moment)} "{version}"', ".nh", ".ad l"]
    for heading, lines in sections.items():
        roff += [f".SH {heading}", *lines] if lines else []
    return "\n".join(roff) + "\n"


def main(heaptap: str, heaptapd: str, folder: str, *runner: str) -> None:
    def ask(program: str, *arguments: str) -> str:
        return subprocess.check_output([*runner, os.path.abspath(program), *arguments], text=True)

    texts = {"heaptap": ask(heaptap, "--help"), "heaptapd": ask(heaptapd, "--help")}
    for command in re.findall(r"^  (\w+)  ", texts["heaptap"], re.MULTILINE):
        texts[f"heaptap-{command}"] = ask(heaptap, command, "--help")
    version = ask(heaptap, "--version").strip()

    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder)
    for name, text in texts.items():
        Path(folder, f"{name}.1").write_text(page(name, text, version, ["heaptap", "heaptapd"]))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`python -m heaptap script.py` becomes `heaptap record --python -- python script.py`."""

import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from ._recorder import NO_COMMAND

HELP = """\
usage: python -m heaptap [-o OUT]... [-i BYTES] SCRIPT [ARGS...]
       python -m heaptap [-o OUT]... [-i BYTES] -m MODULE [ARGS...]

Runs a program, prints a summary of its memory, and writes a flamegraph.

  -o OUT    a file to write, whose extension picks the format;
            by default NAME.PID.html and NAME.PID.heaptap
  -i BYTES  the mean interval between samples (4096); 1 records everything

For more options, use 'heaptap record --python -- python SCRIPT'."""

OWN_FAILURE, NOT_FOUND = 125, 127  # as for `heaptap record`


def fail(message: str, status: int = OWN_FAILURE) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def interpreter_flags() -> list[str]:
    """What came before `-m heaptap`, which may also be spelled `-umheaptap`."""
    *flags, last = sys.orig_argv[1:len(sys.orig_argv) - len(sys.argv) + 1]
    letters = (flags.pop() if last == "heaptap" else last).partition("m")[0]
    return flags if letters == "-" else [*flags, letters]


def main(words: list[str]) -> NoReturn:
    options: list[tuple[str, str]] = []
    while words and words[0][:2] in ("-o", "-i"):
        word = words.pop(0)
        if not word[2:] and not words:
            fail(f"heaptap: {word} needs a value")
        options.append((word[:2], word[2:] or words.pop(0)))

    if words[:1] in (["-h"], ["--help"]):
        print(HELP)
        sys.exit()
    if words in ([], ["-m"]):
        fail(HELP)
    if words[0].startswith("-m"):
        name = words[0][2:] or words[1]
    elif words[0].startswith("-"):
        fail(f"heaptap: there is no option {words[0]}; see 'python -m heaptap --help'")
    elif not os.path.exists(words[0]):
        fail(f"heaptap: cannot run {words[0]}: there is no such file", NOT_FOUND)
    else:
        name = Path(os.path.abspath(words[0])).stem

    if "-o" not in dict(options):
        options += [("-o", f"{name}.{os.getpid()}.{kind}") for kind in ("heaptap", "html")]
    command = shutil.which("heaptap") or fail(NO_COMMAND)
    os.execv(command, [command, "record", "--python", *(word for pair in options for word in pair),
                       "--", sys.executable, *interpreter_flags(), *words])


if __name__ == "__main__":
    main(sys.argv[1:])

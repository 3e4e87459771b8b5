"""The interpreters that the Python adapter was built for, and scripts for them to run."""

import textwrap
from pathlib import Path

import harness
from harness import Argument, Environment, Profile, Result

FOLDER = harness.BUILD / "client/python"

_LIST = FOLDER / "interpreters.txt"
INTERPRETERS = (_LIST.read_text().strip() if _LIST.exists() else "").split(":")


class Python:
    def __init__(self, path: str) -> None:
        if not path:
            harness.missing("the Python adapter, which needs python3-dev,")
        self.path = path

    def need(self, module: str) -> None:
        if harness.run(self.path, "-c", f"import {module}", status=None).returncode != 0:
            harness.missing(f"{module} for {self.path}")

    def run(self, text: str, *flags: str, status: int | None = 0) -> Result:
        """Runs a script that can import heaptap, with no session."""
        setup = f"import sys; sys.path.append({str(FOLDER)!r})"
        script = write_script(setup + textwrap.dedent(text))
        return harness.run(self.path, *flags, script, status=status)

    def record(
        self, text: str, *flags: str, interval: Argument = 1, env: Environment | None = None,
        options: tuple[Argument, ...] = (),
    ) -> Profile:
        return harness.record(
            self.path, *flags, write_script(text),
            interval=interval, options=["--python", *options], env=env,
        )


def write_script(text: str) -> Path:
    script = Path("script.py").resolve()
    script.write_text(textwrap.dedent(text))
    return script


def line_of(text: str) -> int:
    """The first line of the script that holds `text`."""
    lines = Path("script.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)

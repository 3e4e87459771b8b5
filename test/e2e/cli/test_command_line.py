"""What `heaptap` does before any subcommand runs."""

import re

from harness import ROOT, heaptap


def test_version_is_the_projects():
    version = re.search(r"\bversion: '(.+)'", (ROOT / "meson.build").read_text())[1]
    assert heaptap("--version").stdout.split() == ["heaptap", version]


def test_an_unknown_subcommand_is_named_in_one_line():
    result = heaptap("frobnicate", status=None)
    assert result.returncode != 0
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert "frobnicate" in line


def test_help_takes_a_command():
    assert heaptap("help", "record").stdout == heaptap("record", "--help").stdout

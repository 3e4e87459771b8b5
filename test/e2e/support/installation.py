"""Installs a build into a folder, and finds what is there."""

from pathlib import Path

from harness import BUILD, run, tool


def install(root: Path) -> Path:
    """Makes `root` stand for / after `meson install`."""
    run(tool("meson"), "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return root


def installed(root: Path, name: str) -> Path:
    (path,) = root.glob(f"**/{name}")
    return path

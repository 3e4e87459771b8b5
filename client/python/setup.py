"""Lets pip install the package from a checkout. meson builds the extension, as it always does."""

import re
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup  # type: ignore
from setuptools.command.build_ext import build_ext  # type: ignore

ROOT = Path(__file__).resolve().parents[2]


class BuildWithMeson(build_ext):  # type: ignore
    def build_extension(self, extension: Extension) -> None:
        if not shutil.which("meson"):
            sys.exit("heaptap: meson is missing; install meson and pkg-config")
        module = f"client/python/{self.get_ext_filename(extension.name)}"
        self.spawn([
            "meson", "setup", self.build_temp, str(ROOT), "-Dtools=false", "-Dtests=disabled",
            "-Dexamples=false", f"-Dpython_interpreters={[sys.executable]!r}",
        ])
        self.spawn(["ninja", "-C", self.build_temp, module])
        shutil.copy(Path(self.build_temp, module), self.get_ext_fullpath(extension.name))


if obstacle := runpy.run_path(str(ROOT / "client/python/probe.py"))["find_obstacle"]():
    sys.exit(f"heaptap: cannot build for {sys.executable}: {obstacle}")

# Nothing is left in the checkout.
with tempfile.TemporaryDirectory() as folder:
    setup(
        version=re.findall(r"\bversion: '(.*)'", (ROOT / "meson.build").read_text())[0],
        ext_modules=[Extension("heaptap._native", sources=[])],
        cmdclass={"build_ext": BuildWithMeson},
        options={"build": {"build_base": folder}, "egg_info": {"egg_base": folder}},
    )

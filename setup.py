"""Compiles each module that has a .pxd beside it. Without a C compiler the same source runs as plain Python."""

import os
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

# The loops check every length themselves, and take their C types from the .pxd alone.
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "annotation_typing": False,
}


class BuildAllOrNone(build_ext):
    """Compiled modules use each other's C types, so none of them may run beside a plain one."""

    def build_extensions(self):
        if self._can_compile():
            self._translate()
            super().build_extensions()
        built = [Path(self.get_ext_fullpath(extension.name)) for extension in self.extensions]
        if not all(path.exists() for path in built):
            self.warn("cannot compile, so Ottla will run as plain Python, more slowly")
            for path in built:
                path.unlink(missing_ok=True)

    def _can_compile(self):
        with tempfile.TemporaryDirectory() as folder:
            (source := Path(folder, "probe.c")).write_text("#include <Python.h>\n")
            try:
                self.compiler.compile([str(source)], output_dir=folder)
            except (BaseError, CCompilerError):
                return False
        return True

    def _translate(self):
        from Cython.Build import cythonize

        # Cython's workers must be forked: any other kind would run this file again.
        workers = os.cpu_count() if sys.platform == "linux" and sys.version_info < (3, 14) else 0
        translated = cythonize(
            self.extensions, nthreads=workers, build_dir="build/cython", compiler_directives=DIRECTIVES
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]


def flags_for(source):
    """Python's own -O3 -g takes four times as long as -O1, and gains nothing in code that mostly calls Python."""
    if "CFLAGS" in os.environ or sys.platform == "win32":
        return []
    loops_over_bytes = "boundscheck=True" not in source.read_text(encoding="utf-8")
    return ["-g0", "-O3" if loops_over_bytes else "-O1"]


setup(
    ext_modules=[
        Extension(
            ".".join(path.with_suffix("").parts[1:]),
            [str(path.with_suffix(".py"))],
            extra_compile_args=flags_for(path.with_suffix(".py")),
            optional=True,
        )
        for path in sorted(Path("src").rglob("*.pxd"))
    ],
    cmdclass={"build_ext": BuildAllOrNone},
    options={"build_ext": {"parallel": os.cpu_count()}},
)

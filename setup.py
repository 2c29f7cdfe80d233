"""Compiles each module that has a .pxd beside it. Without a C compiler the same source runs as plain Python."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

modules = [
    Extension(".".join(path.with_suffix("").parts[1:]), [str(path.with_suffix(".py"))])
    for path in sorted(Path("src").rglob("*.pxd"))
]
extensions = cythonize(
    modules,
    build_dir="build/cython",
    # The loops check every length themselves, and take their C types from the .pxd alone.
    compiler_directives={
        "language_level": 3,
        "boundscheck": False,
        "wraparound": False,
        "initializedcheck": False,
        "annotation_typing": False,
    },
)
for extension in extensions:
    extension.optional = True
    if "CFLAGS" not in os.environ:
        extension.extra_compile_args = ["-g0"]  # Debugging symbols slow the compiler down.

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})

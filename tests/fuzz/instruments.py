"""What the targets measure with: buffers that end where their bytes do, a gauge of memory, and the plain build."""

import array
import contextlib
import importlib
import sys
import tracemalloc
from importlib.machinery import ExtensionFileLoader, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import SimpleNamespace


def exact(data):
    """A copy in an allocation of its own. `bytes` has a header and a final zero, which would hide a short overrun."""
    view = memoryview(array.array("B", b"\0") * len(data))
    view[:] = data
    return view


@contextlib.contextmanager
def allocating_at_most(limit_bytes):
    tracemalloc.start()
    try:
        yield
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= limit_bytes, f"{peak} bytes were allocated, and {limit_bytes} should do"


def both_builds(*names):
    """These modules of Ottla as installed, and again with them and every compiled module read anew from the source."""
    names = [f"ottla.{name}" for name in names]
    installed = _imported(names)
    aside = {
        name: module
        for name, module in sys.modules.copy().items()
        if name in names or (name.startswith("ottla.") and isinstance(module.__spec__.loader, ExtensionFileLoader))
    }
    for name in aside:
        package, _, attribute = name.rpartition(".")
        del sys.modules[name], vars(sys.modules[package])[attribute]
    sys.meta_path.insert(0, _SourceFinder)
    try:
        return installed, _imported(names)
    finally:
        sys.meta_path.remove(_SourceFinder)
        for name, module in aside.items():
            package, _, attribute = name.rpartition(".")
            sys.modules[name] = vars(sys.modules[package])[attribute] = module


def _imported(names):
    return SimpleNamespace(**{name.rpartition(".")[2]: importlib.import_module(name) for name in names})


class _SourceFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("ottla.") else None
        if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
            return spec
        return spec_from_file_location(name, Path(spec.origin).with_name(f"{name.rpartition('.')[2]}.py"))

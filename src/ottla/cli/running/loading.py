"""Finds the App that `module:app` names."""

import importlib
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

import ottla
from ottla.apps.listeners.app import App
from ottla.cli.exits import Exit, Failure
from ottla.errors import OttlaError


def load_app(name: str) -> App:
    source, colon, attribute = name.rpartition(":")
    if not colon or (name.endswith(".py") and ("/" in attribute or "\\" in attribute)):  # That colon is a drive's.
        source, attribute = name, "app"
    module = _import(source)
    if isinstance(app := getattr(module, attribute, None), App):
        return app
    others = [other for other, value in vars(module).items() if isinstance(value, App)]
    advice = f"Did you mean {source}:{others[0]}?" if others else "Make one, like `app = ottla.App(servers)`."
    raise Failure(f"{source} has no ottla.App named {attribute!r}. {advice}", Exit.USAGE)


def _import(source: str) -> ModuleType:
    folders, name = [os.getcwd()], source
    path = Path(source)
    if path.suffix != ".py" and path.suffix.lower() == ".py" and path.is_file():
        raise Failure(f"Python imports no file that ends in {path.suffix}. Rename it to {path.stem}.py.", Exit.USAGE)
    if is_path := source.endswith(".py") or len(path.parts) > 1:
        path = path.with_name(path.name.removesuffix(".py") + ".py")
        if not path.is_file():
            raise Failure(f"there is no file {path}. Check the path.", Exit.USAGE)
        folders, name = [str(path.absolute().parent), *folders], path.stem
    if not all(name.split(".")) or (is_path and "." in name):
        raise Failure(f"{source!r} cannot name a module. Write it like shop.billing:app.", Exit.USAGE)
    sys.path[:0] = folders
    try:
        module = importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise Failure(f"there is no module {name}. Run this in its folder, or install it.", Exit.USAGE) from None
        reason = str(error) if isinstance(error, OttlaError) else f"{type(error).__name__}: {error}"
        raise Failure(f"cannot import {name}: {_place(error)}{reason}") from None
    if is_path and not (module.__file__ and path.samefile(module.__file__)):
        raise Failure(f"{path} has the name of another module, which Python has already loaded. Rename the file.")
    return module


def _place(error: Exception) -> str:
    """The last line of the user's own that led to an error. A SyntaxError says so itself."""
    theirs = (ottla.__path__[0] + os.sep, importlib.__path__[0] + os.sep, "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(theirs)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""

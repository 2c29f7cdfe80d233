"""`python -m tests.fuzz TARGET --minutes M`: builds Ottla with AddressSanitizer, and has atheris search for faults."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import click

from tests.fuzz.targets import NAMES

ROOT = Path(__file__).parents[2]
FUZZED = ("ottla/net/frames", "ottla/protocol/", "ottla/storage/", "ottla/client/consumer/")  # The rest runs plain.
# The inlined copies of memcpy and the like would go unchecked.
SANITIZED = "-fsanitize=address,fuzzer-no-link -fno-builtin -fno-omit-frame-pointer -O1 -g0 -gline-tables-only"


def build(source: Path, folder: Path) -> None:
    """Compiles a copy, so that the usual build stays as it is. Only what has changed is compiled again."""
    copy = folder / "src"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("*.so", "__pycache__"), dirs_exist_ok=True)
    for path in [*copy.rglob("*.py"), *copy.rglob("*.pxd")]:
        name = path.relative_to(copy)
        if not (source / name).exists() or (path.suffix == ".pxd" and not name.as_posix().startswith(FUZZED)):
            path.unlink()
    for path in copy.rglob("*.so"):  # To setup.py it is no failure if a module does not compile, so none may be stale.
        origins = [path.with_name(path.name.partition(".")[0] + suffix) for suffix in (".py", ".pxd")]
        if not all(origin.exists() and origin.stat().st_mtime < path.stat().st_mtime for origin in origins):
            path.unlink()
    flags = {"CC": "clang", "LDSHARED": "clang -shared", "CFLAGS": SANITIZED}
    command = [sys.executable, ROOT / "setup.py", "--quiet", "build_ext", "--build-lib", copy]
    built = subprocess.run(command, cwd=folder, env=os.environ | flags, capture_output=True, text=True)
    if built.returncode or len(list(copy.rglob("*.so"))) != len(list(copy.rglob("*.pxd"))):
        raise click.ClickException(f"cannot build with AddressSanitizer:\n{built.stdout}{built.stderr}")


@click.command()
@click.argument("target", type=click.Choice(NAMES))
@click.argument("inputs", nargs=-1, type=click.Path(exists=True, dir_okay=False))
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=10, show_default=True, help="Of CPU time.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=ROOT / "build/fuzz",
    help="For the build, the corpus and what is found.  [default: build/fuzz]",
)
def main(target: str, inputs: tuple[str, ...], minutes: float, folder: Path) -> None:
    """Searches for an input on which TARGET fails, and stops at the first. Given INPUTS, it runs only those."""
    atheris = importlib.util.find_spec("atheris")
    if atheris is None or sys.platform != "linux" or not shutil.which("clang"):
        raise click.ClickException("fuzzing needs Linux, clang and atheris. Install clang, and run `make fuzz`.")
    click.echo(f"Building with AddressSanitizer in {folder}", err=True)
    build(ROOT / "src", folder)
    corpus, found = folder / "corpus" / target, folder / "found" / target
    for each in (corpus, found):
        each.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {
        "LD_PRELOAD": str(Path(atheris.origin).parents[1] / "asan_with_fuzzer.so"),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2:quarantine_size_mb=32",  # Python frees little at exit.
        "PYTHONMALLOC": "malloc",  # Python's own allocator would hide the ends of small objects.
        "PYTHONPATH": os.pathsep.join([str(folder / "src"), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]),
    }
    options = ["-max_len=65536", "-malloc_limit_mb=256", "-timeout=120", "-detect_leaks=0"]
    command = [sys.executable, "-m", "tests.fuzz.search", target, str(minutes * 60), corpus]
    os.execve(sys.executable, [*command, *options, f"-artifact_prefix={found}/", *(inputs or [corpus])], environment)


if __name__ == "__main__":
    main()

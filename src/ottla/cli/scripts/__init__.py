"""Apache Kafka's shell scripts, with their flags, carried out by Ottla.

`kafka-topics.sh` is the module `kafka_topics`, found by its name, with a `main(arguments, home)` that returns the exit
code. `running.script` makes one from a table of `flags`, and `connecting` has the flags that name a cluster.
"""

import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from ottla.cli.output import note


def script_names() -> list[str]:
    files = map(os.path.splitext, os.listdir(__path__[0]))
    return sorted(
        f"{name.replace('_', '-')}.sh" for name, ending in files if ending == ".py" and name.startswith("kafka_")
    )


def run_script(name: str, arguments: Sequence[str], home: Path = Path()) -> int:
    """Returns the exit code. `home` is the folder that holds the scripts."""
    if name not in script_names():
        note(f"Error: this version of Ottla has no {name}. Write the scripts again, with `ottla scripts DIR`.")
        return 1
    module = importlib.import_module(f"{__name__}.{name.removesuffix('.sh').replace('-', '_')}")
    code: int = module.main(list(arguments), home)
    return code

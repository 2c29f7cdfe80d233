"""What `import ottla` offers, and what it loads."""

import ast
import subprocess
import sys
from pathlib import Path

import ottla


def test_type_checkers_see_the_names_that_exist():
    tree = ast.parse(Path(ottla.__file__).read_text())
    typed = {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ottla.")
        for alias in node.names
    }
    assert typed == {name: f"ottla.{home}" for name, home in ottla._HOMES.items()}
    assert all(hasattr(ottla, name) for name in ottla.__all__)


def test_client_loads_no_broker():
    program = "import sys; from ottla import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "ottla.client.cluster" in loaded
    assert not [name for name in loaded if name.startswith(("ottla.broker", "ottla.storage", "ottla.metadata"))]

"""Runs `ottla` commands against one cluster, in this process."""

import json
import shlex

from click.testing import CliRunner

from ottla.cli import main


class Operator:
    def __init__(self, bootstrap):
        self.bootstrap = bootstrap
        self.environment = {"OTTLA_BOOTSTRAP_SERVERS": bootstrap, "OTTLA_API_TIMEOUT": "60s"}

    def __call__(self, line, code=0, **options):
        """Returns the result, once the exit code is seen to be `code`. None allows any."""
        result = CliRunner().invoke(main, shlex.split(line), env=self.environment, catch_exceptions=False, **options)
        assert code in (None, result.exit_code), result.output
        return result

    def json(self, line, code=0):
        return json.loads(self(f"{line} --json", code).stdout)

    def rows(self, line, code=0):
        """The words of each line."""
        return [row.split() for row in self(line, code).stdout.splitlines()]

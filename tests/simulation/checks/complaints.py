"""A broker meets no exception that it only logs, and finds no damage: a crash leaves nothing that it cannot repair."""

from ottla.storage.errors import DamagedLog
from tests.simulation.parts import Check


class Complaints(Check):
    def on_log(self, record):
        if record.exc_info:
            self.world.fail_by("exception", record.exc_info[1])
        elif any(isinstance(argument, DamagedLog) for argument in record.args):
            self.world.fail("damaged", record.getMessage())

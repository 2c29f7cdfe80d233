"""Carries one order to a host's agent. The order travels as input, so no shell ever sees a word of it."""

import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import msgspec

from ottla.cli.cluster.remote.hosts import Machine
from ottla.cli.cluster.remote.orders import REPORT_MARK, Order, Report
from ottla.textfiles.entry import shown

# Never prompt, and give up on a host that has gone silent.
_OPTIONS = ("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=15")
_SSH_FAILED, _NOT_FOUND = 255, 127


class Ssh(NamedTuple):
    config: Path | None  # In place of the user's own.
    remote_ottla: str

    def command(self, machine: Machine) -> list[str]:
        command = ["ssh", *_OPTIONS]
        for flag, value in (("-F", self.config), ("-l", machine.user), ("-p", machine.ssh_port)):
            if value is not None:
                command += [flag, str(value)]
        program = self.remote_ottla.removeprefix("~/")  # A login starts in the home folder.
        program = program if program == self.remote_ottla else f"./{program}"
        return [*command, "--", machine.host, f"{shlex.quote(program)} cluster agent"]

    def send(self, machine: Machine, order: Order) -> Report:
        try:
            ended = subprocess.run(self.command(machine), input=msgspec.json.encode(order), capture_output=True)
        except OSError as error:
            return Report(f"cannot run ssh: {error.strerror}. Install OpenSSH's client.")
        _, mark, rest = ended.stdout.rpartition(b"\n" + REPORT_MARK)
        if mark:
            try:
                return msgspec.json.decode(rest.partition(b"\n")[0], type=Report)
            except msgspec.DecodeError:
                pass
        lines = ended.stderr.decode(errors="replace").strip().splitlines()
        cause = shown(lines[-1].rstrip(".")) if lines else f"exit code {ended.returncode}"
        if ended.returncode == _SSH_FAILED:
            return Report(f"ssh failed: {cause}. Check that `ssh` logs in there without asking anything.")
        if ended.returncode == _NOT_FOUND:
            return Report(f"{cause}. Install Ottla there, or give its path with --remote-ottla.")
        return Report(f"no answer from Ottla: {cause}. Install the same version there as here.")

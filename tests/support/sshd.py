"""Runs OpenSSH's server on the loopback address, with keys and settings of its own. Nothing in ~/.ssh is used."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.processes import HOST, ServerProcess
from tests.support.tools import require, run


class SshServer(ServerProcess):
    """`client_config` leads every host name to it. Logins keep their state in `folder/state`."""

    def __init__(self, folder: Path) -> None:
        require("ssh")
        self._program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("there is no sshd")
        super().__init__(folder)
        for key in ("host_key", "user_key"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "known_hosts").write_text(f"server {(folder / 'host_key.pub').read_text()}")
        self.client_config = folder / "ssh_config"
        self.client_config.write_text(
            f"HostName {HOST}\nPort {self.port}\nHostKeyAlias server\nUpdateHostKeys no\n"
            f"UserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile /dev/null\n"
            f"IdentityFile {folder}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n"
            "KexAlgorithms curve25519-sha256\n"  # The default takes much longer.
        )

    def prepare(self) -> list[str]:
        if os.geteuid() == 0:  # As root it insists on this folder, which its service would make.
            os.makedirs("/run/sshd", 0o755, exist_ok=True)
        config = self.folder / "sshd_config"
        config.write_text(
            f"ListenAddress {self.address}\nHostKey {self.folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {self.folder}/user_key.pub\nAuthenticationMethods publickey\nStrictModes no\n"
            f"PermitUserRC no\nDisableForwarding yes\nSetEnv XDG_STATE_HOME={self.folder}/state\n"
        )
        return [self._program, "-D", "-e", "-f", str(config)]

    def ready_port(self) -> int | None:
        return self.port if "Server listening" in self.latest_log else None

"""Gives brokers a second listener, for TLS, so that one warm broker serves every workload."""

import ssl
from collections.abc import Sequence

from bench.link import Link
from tests.support.certificates import Authority
from tests.support.kafka import KafkaProcess
from tests.support.processes import HOST, ServerProcess, free_ports


class TlsListeners:
    """Changes the settings of brokers that have not started yet."""

    def __init__(self, brokers: Sequence[ServerProcess]) -> None:
        authority = Authority()
        self._context = ssl.create_default_context(cadata=authority.own.certificate_pem)
        self._context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The certificates have no key identifiers.
        self._context.minimum_version = ssl.TLSVersion.TLSv1_3
        self._ports = dict(zip((broker.port for broker in brokers), free_ports(len(brokers)), strict=True))
        for broker in brokers:
            listeners = f"PLAINTEXT://{broker.address},SSL://{HOST}:{self._ports[broker.port]}"
            if isinstance(broker, KafkaProcess):
                listeners += f",CONTROLLER://{HOST}:{broker.controller_port}"
                broker.settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT"
            key_store = authority.issue().save_pem(broker.folder / "broker.pem")
            broker.settings |= {"listeners": listeners, "ssl.keystore.type": "PEM", "ssl.keystore.location": key_store}

    def link(self, plain_port: int) -> Link:
        """To the broker that has this port for plain text."""
        return Link(self._ports[plain_port], self._context)

"""The security that a test asks for, and what follows from it: the brokers' settings, and each user's."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ottla.broker.settings.listeners import PROTOCOLS
from ottla.client.admin.acls import Acl
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import ClientError
from ottla.net.sasl.scram import MECHANISMS, PLAIN
from ottla.testing.errors import ClusterError

ADMIN = "admin"
_PACKAGE = "org.apache.kafka.common.security"


class Security:
    """`users` is names, each with the password NAME-secret, or a dict of passwords. "admin" is always one, and super.

    Under SSL each has a certificate instead. With `acls`, even an empty list, a user may do only what they allow.
    """

    def __init__(
        self,
        protocol: str = "SASL_SSL",
        *,
        users: Iterable[str] | Mapping[str, str] = (),
        acls: Iterable[Acl] | None = None,
        mechanism: str = "SCRAM-SHA-512",
    ) -> None:
        if protocol == "PLAINTEXT" or protocol not in PROTOCOLS:
            raise ClusterError(f"the protocol is {protocol!r}. Choose SSL, SASL_PLAINTEXT or SASL_SSL.")
        if mechanism not in MECHANISMS:
            raise ClusterError(f"the mechanism is {mechanism!r}. Choose one of {', '.join(MECHANISMS)}.")
        if isinstance(users, str) or isinstance(acls, Acl | bool):
            raise ClusterError("give users and acls as lists, as in Security(users=['alice'], acls=[]).")
        given = users if isinstance(users, Mapping) else {name: f"{name}-secret" for name in users}
        self._passwords = {ADMIN: f"{ADMIN}-secret", **given}
        if bad := [name for name in self._passwords if not re.fullmatch(r"[\w.@-]{1,64}", name, re.ASCII)]:
            raise ClusterError(f"{bad[0]!r} cannot be a test user's name. Use letters, digits and . _ - @.")
        self._protocol, self._mechanism = protocol, mechanism
        self._acls = None if acls is None else list(acls)


class Credentials:
    """Those of one run of a cluster, with their files in its folder. Without security there are none."""

    def __init__(self, security: Security | None, folder: str) -> None:
        self._security, self._folder = security or Security(), Path(folder)
        self.protocol = self._security._protocol if security else "PLAINTEXT"
        self._has_tls, self._has_sasl = self.protocol.endswith("SSL"), self.protocol.startswith("SASL")
        self._trusted = str(self._folder / "ca.pem")

    def write_files(self) -> None:
        if self._has_tls:
            from ottla.testing.certificates import Authority

            authority = Authority()
            Path(self._trusted).write_bytes(authority.pem)
            for user in [ADMIN] if self._has_sasl else self._security._passwords:
                Path(self._key_of(user)).write_bytes(authority.issue(user))

    def broker_properties(self) -> dict[str, str]:
        """To each other, the brokers are the admin."""
        security, properties = self._security, dict[str, str]()
        if self._has_tls:
            properties |= {"ssl.keystore.location": self._key_of(ADMIN), "ssl.truststore.location": self._trusted}
        if self._has_sasl:
            properties |= {
                "sasl.enabled.mechanisms": ",".join(MECHANISMS),
                "sasl.mechanism.inter.broker.protocol": security._mechanism,
                "sasl.jaas.config": self._jaas(ADMIN),
                "initial.user.name": ADMIN,
                "initial.user.password": security._passwords[ADMIN],
                "connection.failed.authentication.delay.ms": "0",
            }
        elif self._has_tls:
            properties |= {"ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/"}
        if security._acls is not None:
            authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
            properties |= {"authorizer.class.name": authorizer, "super.users": f"User:{ADMIN}"}
        return properties

    async def enrol(self, servers: str) -> None:
        """Creates the users and the ACLs."""
        security = self._security
        try:
            async with AsyncAdmin(servers, **self.options(ADMIN)) as admin:
                for user, password in security._passwords.items():
                    if self._has_sasl and user != ADMIN:
                        await admin.set_password(user, password)
                await admin.create_acls(security._acls or ())
        except ClientError as error:
            raise ClusterError(f"cannot set up the cluster's security: {error}") from None

    def options(self, user: str) -> dict[str, Any]:
        return {key.replace(".", "_"): value for key, value in self.properties(user, "librdkafka").items()}

    def properties(self, user: str, client: str) -> dict[str, str]:
        passwords, mechanism = self._security._passwords, self._security._mechanism
        if user not in passwords and self.protocol != "PLAINTEXT":
            raise ClusterError(
                f"there is no user {user!r}. Add it to Security(users=...), or use {', '.join(passwords)}."
            )
        key, password = self._key_of(user), passwords.get(user, "")
        # For each client: how to trust the brokers, to show a certificate, and to log in.
        spellings = {
            "librdkafka": (
                {"ssl.ca.location": self._trusted},
                {"ssl.certificate.location": key, "ssl.key.location": key},
                {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password},
            ),
            "java": (
                {"ssl.truststore.type": "PEM", "ssl.truststore.location": self._trusted},
                {"ssl.keystore.type": "PEM", "ssl.keystore.location": key},
                {"sasl.mechanism": mechanism, "sasl.jaas.config": self._jaas(user)},
            ),
            "kafka-python": (
                {"ssl_cafile": self._trusted},
                {"ssl_certfile": key, "ssl_keyfile": key},
                {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password},
            ),
        }
        if client not in spellings:
            raise ClusterError(f"the client is {client!r}. Choose one of {', '.join(spellings)}.")
        trust, certificate, login = spellings[client]
        properties = {"security_protocol" if client == "kafka-python" else "security.protocol": self.protocol}
        properties |= trust if self._has_tls else {}
        return properties | (login if self._has_sasl else certificate if self._has_tls else {})

    def _key_of(self, user: str) -> str:
        return str(self._folder / f"user-{user}.pem")

    def _jaas(self, user: str) -> str:
        module = "plain.PlainLoginModule" if self._security._mechanism == PLAIN else "scram.ScramLoginModule"
        password = re.sub(r'["\\]', r"\\\g<0>", self._security._passwords.get(user, ""))
        return f'{_PACKAGE}.{module} required username="{user}" password="{password}";'

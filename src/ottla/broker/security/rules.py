"""What a set of ACLs allows. Pure: it is built from the ACLs of one image, and then only asked."""

import ipaddress
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ottla.metadata.image import Acl
from ottla.protocol.delayed import DELAYED_PREFIX, PENDING_PREFIX
from ottla.protocol.operations import WILDCARD, Operation, PatternType, PermissionType, ResourceType

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Network = ipaddress.IPv4Network | ipaddress.IPv6Network

EVERYONE = "User:*"
# The scheduler moves what is written to `ottla.delayed.T` or `ottla.pending.T` into T, with permissions of its own.
SCHEDULED_PREFIXES = (DELAYED_PREFIX, PENDING_PREFIX)
_UNNAMED = "\0"  # Ends a name that no literal ACL has.

# Being allowed the operation also allows this one. Being denied it denies nothing else.
_IMPLIED: dict[int, int] = {
    **dict.fromkeys((Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER), Operation.DESCRIBE),
    Operation.ALTER_CONFIGS: Operation.DESCRIBE_CONFIGS,
}


class Asker(NamedTuple):
    principal: str
    address: Address | None


class _Entry(NamedTuple):
    operations: int  # A bit for each that it covers.
    allows: bool
    network: _Network | None  # None for every host.


class Rules:
    """A question costs a few look-ups, however many ACLs there are."""

    def __init__(self, acls: Iterable[Acl], allows_if_no_acl: bool) -> None:
        self._allows_if_no_acl = allows_if_no_acl
        self._entries: dict[tuple[int, bool, str], dict[str, list[_Entry]]] = {}  # By pattern, then by principal.
        self._prefix_lengths: dict[int, set[int]] = {}
        self._sample_topics: dict[str, set[str]] = {}  # By principal, a name for each pattern that allows it something.
        for acl in acls:
            self._add(acl)

    def _add(self, acl: Acl) -> None:
        is_prefix, allows = acl.pattern_type == PatternType.PREFIXED, acl.permission_type == PermissionType.ALLOW
        by_principal = self._entries.setdefault((acl.resource_type, is_prefix, acl.resource_name), {})
        if is_prefix:
            self._prefix_lengths.setdefault(acl.resource_type, set()).add(len(acl.resource_name))
        try:
            network = None if acl.host == WILDCARD else ipaddress.ip_network(acl.host, strict=False)
        except ValueError:
            return  # As in Kafka, a host's name matches no client. The resource has an ACL all the same.
        operations = -1 if acl.operation == Operation.ALL else 1 << acl.operation
        if allows and acl.operation in _IMPLIED:
            operations |= 1 << _IMPLIED[acl.operation]
        by_principal.setdefault(acl.principal, []).append(_Entry(operations, allows, network))
        if allows and acl.resource_type == ResourceType.TOPIC:
            self._sample_topics.setdefault(acl.principal, set()).add(acl.resource_name + _UNNAMED * is_prefix)

    def allows(self, asker: Asker, operation: int, resource_type: int, name: str) -> bool:
        while self._decide(asker, operation, resource_type, name):
            if not (
                operation == Operation.WRITE
                and resource_type == ResourceType.TOPIC
                and name.startswith(SCHEDULED_PREFIXES)
            ):
                return True
            name = name.split(".", 2)[2]
        return False

    def allows_some_topic(self, asker: Asker, operation: int) -> bool:
        names = (name for principal in (asker.principal, EVERYONE) for name in self._sample_topics.get(principal, ()))
        return any(
            self._decide(asker, operation, ResourceType.TOPIC, name) for name in (_UNNAMED, *names) if name != WILDCARD
        )

    def _decide(self, asker: Asker, operation: int, resource_type: int, name: str) -> bool:
        has_acl = is_allowed = False
        for by_principal in self._bearing_on(resource_type, name):
            has_acl = True
            for operations, allows, network in by_principal.get(asker.principal, []) + by_principal.get(EVERYONE, []):
                is_from_there = network is None or (asker.address is not None and asker.address in network)
                if operations >> operation & 1 and is_from_there:
                    if not allows:
                        return False
                    is_allowed = True
        return is_allowed if has_acl else self._allows_if_no_acl

    def _bearing_on(self, resource_type: int, name: str) -> Iterator[dict[str, list[_Entry]]]:
        patterns = [(resource_type, False, name), (resource_type, False, WILDCARD)]
        patterns += ((resource_type, True, name[:length]) for length in self._prefix_lengths.get(resource_type, ()))
        return (self._entries[pattern] for pattern in patterns if pattern in self._entries)

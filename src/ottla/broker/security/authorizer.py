"""Answers for each connection what it may do under the newest ACLs, and logs what is denied."""

import ipaddress
import logging

import msgspec

from ottla.broker.security.rules import SCHEDULED_PREFIXES, Asker, Rules
from ottla.broker.settings import Settings
from ottla.host.clock import Clock
from ottla.host.limited_log import LimitedLog
from ottla.metadata.image import Acl
from ottla.metadata.log import MetadataLog
from ottla.protocol.errors import ErrorCode
from ottla.protocol.operations import CLUSTER_NAME, Operation, ResourceType
from ottla.protocol.schema import NO_UUID
from ottla.textfiles.entry import shown

logger = logging.getLogger(__name__)

_REFUSALS = {
    ResourceType.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ResourceType.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    ResourceType.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ResourceType.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Authorizer:
    """It reads the newest image, not the one that clients are told of, so a slow replica cannot delay a denial."""

    def __init__(self, settings: Settings, metadata: MetadataLog, clock: Clock) -> None:
        self.metadata = metadata
        self.denials = LimitedLog(logger, clock)
        self._super_users = settings.super_user_principals
        self._allows_if_no_acl = settings.allow_everyone_if_no_acl_found
        self._acls: dict[Acl, None] = {}
        self._rules = Rules((), self._allows_if_no_acl)

    @property
    def rules(self) -> Rules:
        """The same object until the ACLs change."""
        if (acls := self.metadata.image.acls) is not self._acls:
            self._acls, self._rules = acls, Rules(acls, self._allows_if_no_acl)
        return self._rules

    def access_for(self, principal: str, client_host: str) -> "Access | None":
        """None for a super user, whose requests meet no guard."""
        if principal in self._super_users:
            return None
        try:
            address = ipaddress.ip_address(client_host.partition("%")[0])
        except ValueError:
            address = None
        return Access(self, Asker(principal, address))


class Sight(msgspec.Struct, frozen=True):
    """Which topics a client may describe. It stays equal for as long as the answers stay the same."""

    rules: Rules
    asker: Asker

    def __call__(self, topic: str) -> bool:
        return self.rules.allows(self.asker, Operation.DESCRIBE, ResourceType.TOPIC, topic)


class Access:
    """One connection's. `may` is for leaving things out of a list, and `check` for refusing what was asked by name."""

    def __init__(self, authorizer: Authorizer, asker: Asker) -> None:
        self.authorizer, self._asker = authorizer, asker
        # The fetch session that this connection was given, and the rules under which all of it was allowed.
        self.fetch_session: tuple[int, Rules] | None = None

    @property
    def sight(self) -> Sight:
        return Sight(self.authorizer.rules, self._asker)

    def may(self, operation: Operation, kind: ResourceType, name: str = CLUSTER_NAME) -> bool:
        return self.authorizer.rules.allows(self._asker, operation, kind, name)

    def may_write_some_topic(self) -> bool:
        return self.authorizer.rules.allows_some_topic(self._asker, Operation.WRITE)

    def check(self, operation: Operation, kind: ResourceType, name: str = CLUSTER_NAME) -> ErrorCode:
        """NONE, or the code to refuse with."""
        if self.may(operation, kind, name):
            return ErrorCode.NONE
        resource = f"{kind.name.lower().replace('_', ' ')} {shown(name)}"
        if operation == Operation.WRITE and kind == ResourceType.TOPIC and name.startswith(SCHEDULED_PREFIXES):
            resource += ", or on the topic that it delays for,"
        principal, address = self._asker
        verb = operation.name.title().replace("_", "")
        self.authorizer.denials.warn("denied %s on %s to %s from %s", verb, resource, shown(principal), address)
        return _REFUSALS[kind]

    def check_topic(self, operation: Operation, name: str, topic_id: bytes = NO_UUID) -> ErrorCode:
        """An id that is unknown is refused here: by the time that a handler looks, it might be a forbidden topic's."""
        if (known := name if topic_id == NO_UUID else self.name_of(topic_id)) is None:
            return ErrorCode.UNKNOWN_TOPIC_ID
        return self.check(operation, ResourceType.TOPIC, known)

    def name_of(self, topic_id: bytes) -> str | None:
        topic = self.authorizer.metadata.image.topics_by_id.get(topic_id)
        return None if topic is None else topic.name

    def operations(self, among: int, kind: ResourceType, name: str = CLUSTER_NAME) -> int:
        """Those bits of an authorized-operations field that hold for this client."""
        return sum(1 << one for one in Operation if among >> one & 1 and self.may(one, kind, name))

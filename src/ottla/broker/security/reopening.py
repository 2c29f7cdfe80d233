"""Keeps a cluster that was locked down from coming back open because its settings were left out."""

import logging

from ottla.broker.settings import Settings
from ottla.metadata.image import ClusterImage
from ottla.textfiles.entry import SettingsError

logger = logging.getLogger(__name__)


def check_still_protected(settings: Settings, image: ClusterImage, asks_for_login: bool) -> None:
    """Users alone only warn: they may have been created ahead of the first SASL listener."""
    last_run = image.brokers.get(settings.broker_id)
    gone = set(last_run.endpoints if last_run else ()) - {listener.name for listener in settings.listeners}
    has_tls = any(listener.has_tls for listener in settings.listeners)
    # The metadata keeps a listener's name, and not its protocol.
    guarded = sorted(name for name in gone if image.users or "SASL" in name or ("SSL" in name and not has_tls))
    if image.acls and not settings.authorizer_class_name:
        cause = "the cluster has ACLs, and authorizer.class.name is not set"
    elif guarded and not asks_for_login:
        cause = f"its listener {guarded[0]} is gone, and no other asks for a login"
    else:
        if image.users and not asks_for_login:
            logger.warning("the cluster has users, but no listener of this broker asks for a login (docs/sasl.md).")
        return
    if not settings.allow_unprotected_start:
        raise SettingsError(
            f"this broker would start unprotected: {cause}. Give it its security settings again (an --override is "
            "not remembered), or set allow.unprotected.start=true."
        )
    logger.warning("this broker starts unprotected: %s.", cause)

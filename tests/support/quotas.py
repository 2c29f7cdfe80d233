"""Sets and reads client quotas over the wire."""

from ottla.protocol import apis
from ottla.protocol.messages.client_quotas import AlterClientQuotasRequest, EntityPart, QuotaChange, QuotasToAlter


def entity(**names):
    """As in `entity(user="a", client_id=None)`, where None is the default."""
    return [EntityPart(kind.replace("_", "-"), name) for kind, name in names.items()]


def alteration(parts, **rates):
    """A rate of None is removed."""
    return QuotasToAlter(parts, [QuotaChange(key, float(rate or 0), rate is None) for key, rate in rates.items()])


def set_quota(wire, parts, **rates):
    (result,) = wire.call(apis.ALTER_CLIENT_QUOTAS, AlterClientQuotasRequest([alteration(parts, **rates)])).entries
    assert not result.error_code, result

"""DescribeClientQuotas and AlterClientQuotas (KIP-546)."""

from ottla.protocol.schema import Float64, Int8, Int16, Int32, Message

# Types of entity.
USER = "user"
CLIENT_ID = "client-id"

# Keys of quotas, in bytes a second.
PRODUCER_BYTE_RATE = "producer_byte_rate"
CONSUMER_BYTE_RATE = "consumer_byte_rate"

# How a component of a filter matches: by its name, the default alone, or every name and the default.
MATCH_EXACT, MATCH_DEFAULT, MATCH_ANY = range(3)


class EntityPart(Message):
    entity_type: str = ""
    entity_name: str | None = None  # None stands for the default.


class QuotaFilter(Message):
    entity_type: str = ""
    match_type: Int8 = MATCH_EXACT
    match: str | None = None


class DescribeClientQuotasRequest(Message):
    components: list[QuotaFilter] = []
    strict: bool = False  # Leaves out the entities that have a part which no component names.


class QuotaValue(Message):
    key: str = ""
    value: Float64 = 0.0


class DescribedQuotas(Message):
    entity: list[EntityPart] = []
    values: list[QuotaValue] = []


class DescribeClientQuotasResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    entries: list[DescribedQuotas] | None = None


class QuotaChange(Message):
    key: str = ""
    value: Float64 = 0.0
    remove: bool = False


class QuotasToAlter(Message):
    entity: list[EntityPart] = []
    ops: list[QuotaChange] = []


class AlterClientQuotasRequest(Message):
    entries: list[QuotasToAlter] = []
    validate_only: bool = False


class AlteredQuotas(Message):
    error_code: Int16 = 0
    error_message: str | None = None
    entity: list[EntityPart] = []


class AlterClientQuotasResponse(Message):
    throttle_time_ms: Int32 = 0
    entries: list[AlteredQuotas] = []

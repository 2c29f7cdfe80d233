"""Which settings are secret, and how a record of settings is shown without them."""

import msgspec

HIDDEN = "[hidden]"


def is_secret(key: str) -> bool:
    """For a setting's name, with dots or with underscores."""
    return key.replace("_", ".").endswith(("password", "jaas.config", "keystore.key"))


def visible_fields(record: msgspec.Struct) -> list[tuple[str, object]]:
    values = ((name, getattr(record, name)) for name in record.__struct_fields__)
    return [(name, HIDDEN if value is not None and is_secret(name) else value) for name, value in values]


def masked_repr(record: msgspec.Struct) -> str:
    return f"{type(record).__name__}({', '.join(f'{name}={value!r}' for name, value in visible_fields(record))})"

"""Reads `sasl.jaas.config`. It holds passwords, so no message quotes it."""

import re

from ottla.errors import OttlaError

_TOKEN = r"""\s+|//[^\n]*|/\*.*?\*/|(?P<token>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[=;]|[^\s=;"']+)|(?P<stray>.)"""
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_FLAGS = ("required", "requisite", "sufficient", "optional")
_MODULES = ("PlainLoginModule", "ScramLoginModule")
EXAMPLE = 'org.apache.kafka.common.security.scram.ScramLoginModule required username="NAME" password="SECRET";'


class BadJaas(OttlaError):
    """Its message is a cause, to follow the setting's name."""


def parse_jaas(text: str) -> dict[str, str]:
    """The options of its one login module. The semicolon at the end may be left out."""
    tokens = []
    for found in re.finditer(_TOKEN, text, re.DOTALL):
        if found["stray"]:
            raise BadJaas("a quotation mark is not closed")
        if found["token"]:
            tokens.append(found["token"])
    if tokens[-1:] == [";"]:
        tokens.pop()
    if len(tokens) < 2 or tokens[1].lower() not in _FLAGS:
        raise BadJaas("it does not begin with a login module and the word `required`")
    if not tokens[0].endswith(_MODULES):
        raise BadJaas(f"its login module is neither {' nor '.join(_MODULES)}, and Ottla has no other")
    keys, signs, values = tokens[2::3], tokens[3::3], tokens[4::3]
    if len(keys) != len(values) or set(signs) - {"="} or {"=", ";"} & {*keys, *values}:
        raise BadJaas('its options are not all like name="value"')
    if any(value[0] in "\u201c\u201d\u2018" for value in values):
        raise BadJaas("it has curly quotation marks")
    return {_unquoted(key): _unquoted(value) for key, value in zip(keys, values, strict=True)}


def _unquoted(token: str) -> str:
    if token[0] not in "\"'":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])

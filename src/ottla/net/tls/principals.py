"""From a client's certificate to a user's name: its subject as Java spells it, then `ssl.principal.mapping.rules`."""

import re
from typing import TYPE_CHECKING, NamedTuple

from ottla.net.tls.options import BadTlsSetup

if TYPE_CHECKING:
    from cryptography import x509

_RULE = r"\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)"
_IN_REPLACEMENT = r"\\(.)|\$([0-9])|\$\{(\w+)\}"
_KEYWORDS = ("CN", "L", "ST", "O", "OU", "C", "STREET", "DC", "UID")


class Rule(NamedTuple):
    pattern: re.Pattern[str] | None  # None takes the subject as it is.
    replacement: str = ""
    case: str = ""


def parse_rules(text: str) -> list[Rule]:
    rules, rest = [], text.strip() or "DEFAULT"
    while rest:
        if not (found := re.match(_RULE, rest)):
            raise BadTlsSetup("a rule is neither DEFAULT nor like RULE:^CN=([^,]+).*$/$1/L")
        rules.append(Rule(None) if found[1] is None else _rule(*found.groups()))
        rest = rest[found.end() :]
    return rules


def _rule(pattern: str, replacement: str, case: str) -> Rule:
    def in_python(found: re.Match[str]) -> str:
        return found[1].replace("\\", "\\\\") if found[1] else f"\\g<{found[2] or found[3]}>"

    try:
        compiled = re.compile(re.sub(r"\(\?<(?=[A-Za-z])", "(?P<", pattern))
        template = re.sub(_IN_REPLACEMENT, in_python, replacement)
        compiled.sub(template, "")  # Finds a reference to a group that is not there.
    except (re.error, IndexError) as error:
        raise BadTlsSetup(f"a rule cannot be read ({error})") from None
    return Rule(compiled, template, case)


def user_name(rules: list[Rule], subject: str) -> str | None:
    """By the first rule that matches the whole subject."""
    for rule in rules:
        if rule.pattern is None:
            return subject
        if found := rule.pattern.fullmatch(subject):
            name = found.expand(rule.replacement)
            return {"L": name.lower(), "U": name.upper()}.get(rule.case, name)
    return None


def subject_of(certificate: bytes) -> str:
    """In the form of RFC 2253, so that ACLs written for Kafka name the same users."""
    from cryptography import x509

    parts = x509.load_der_x509_certificate(certificate).subject.rdns
    return ",".join("+".join(map(_spell, part)) for part in reversed(parts))


def _spell(attribute: "x509.NameAttribute[str | bytes]") -> str:
    from cryptography import x509

    if (keyword := attribute.rfc4514_attribute_name) in _KEYWORDS and isinstance(attribute.value, str):
        escaped = re.sub(r'[,=+<>#;"\\]| (?= *$)', r"\\\g<0>", attribute.value.lstrip(" "))
        leading = "\\ " * (len(attribute.value) - len(attribute.value.lstrip(" ")))
        return f"{keyword}={leading}{escaped}"
    # Any other is spelled as its value's encoding, which follows the name, its set, their pair, and the type's id.
    encoded = x509.Name([attribute]).public_bytes()
    for _ in range(3):
        encoded = encoded[2 + (encoded[1] & 0x7F if encoded[1] & 0x80 else 0) :]
    return f"{attribute.oid.dotted_string}=#{encoded[2 + encoded[1] :].hex()}"

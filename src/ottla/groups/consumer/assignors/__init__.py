"""The assignors that a group may choose, by name."""

from types import MappingProxyType

from ottla.groups.consumer.assignors import ranges, uniform

ASSIGNORS = MappingProxyType({"uniform": uniform.assign, "range": ranges.assign})

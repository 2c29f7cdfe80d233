"""Writes the Python source of a straight-line reader and writer for one version of one message.

Nested structures are inlined and neighbouring fixed-size fields share one `struct` call, so a message costs one
function call. Only our own declarations reach the source; no input does.
"""

import contextlib
import itertools
import struct
from collections.abc import Iterator
from typing import Any

from ottla.protocol import primitives
from ottla.protocol.schema import Field, Kind, Message, Shape, fields_of

# The array elements of one message, all told. A byte on the wire can cost a hundred as objects.
MAX_ELEMENTS = 1_000_000


class _Source:
    """A function being written, and the objects that its text names."""

    def __init__(self, version: int, flexible: bool) -> None:
        self.version = version
        self.flexible = flexible
        self.lines: list[str] = []
        self.scope: dict[str, Any] = dict(vars(primitives))
        self._depth = 0
        self._numbers = itertools.count()

    def add(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    @contextlib.contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.add(opening + ":")
        self._depth += 1
        yield
        self._depth -= 1

    def variable(self, hint: str) -> str:
        return f"{hint}_{next(self._numbers)}"

    def constant(self, hint: str, value: Any) -> str:
        name = self.variable(hint)
        self.scope[name] = value
        return name

    def default(self, field: Field) -> str:
        """An expression that makes the field's default afresh. A structure's default is a blank one, or None."""
        if isinstance(field.default, Message):
            return f"{self.constant('blank', type(field.default))}()"
        return repr(field.default)

    def build(self, name: str, label: str) -> Any:
        exec(compile("\n".join(self.lines), f"<{name} {label} v{self.version}>", "exec"), self.scope)
        return self.scope[name]

    def sections(self, message: type[Message]) -> tuple[list[list[Field]], list[Field]]:
        """The untagged fields, with neighbours of fixed size together, and the tagged ones."""
        fields = [field for field in fields_of(message, self.version) if field.present]
        runs: list[list[Field]] = []
        for fixed, run in itertools.groupby((f for f in fields if f.tag is None), lambda f: f.shape.kind.is_fixed):
            neighbours = list(run)
            runs += [neighbours] if fixed else [[field] for field in neighbours]
        tagged = [field for field in fields if field.tag is not None]
        return runs, sorted(tagged, key=lambda field: field.tag or 0)


def _length_kind(shape: Shape) -> Kind:
    return Kind.INT16 if shape.kind is Kind.STRING else Kind.INT32


def _layout(kinds: list[Kind]) -> struct.Struct:
    return struct.Struct(">" + "".join(kind.value for kind in kinds))


class _Reader(_Source):
    """Reads from `data` at `at`. A slice past the end is short but leaves `at` beyond it, which is checked last."""

    def message(self, message: type[Message]) -> None:
        with self.block("def read(data, at)"):
            self.add(f"budget = {MAX_ELEMENTS}")
            result = self.struct(message)
            self.add("if at > len(data): raise MalformedMessage('a field runs past the end')")
            self.add(f"return {result}")

    def struct(self, message: type[Message]) -> str:
        """Reads a structure's fields and returns the expression that builds it."""
        fields = fields_of(message, self.version)
        names = {one.name: self.variable(one.name) if one.present else self.default(one) for one in fields}
        runs, tagged = self.sections(message)
        for run in runs:
            if run[0].shape.kind.is_fixed:
                self.fixed([names[field.name] for field in run], [field.shape.kind for field in run])
            else:
                self.value(names[run[0].name], run[0].shape)
        if self.flexible:
            self.tags(tagged, names)
        return f"{self.constant(message.__name__, message)}({', '.join(names.values())})"

    def tags(self, tagged: list[Field], names: dict[str, str]) -> None:
        tags, outer = self.variable("tags"), self.variable("outer")
        for field in tagged:
            self.add(f"{names[field.name]} = {self.default(field)}")
        self.add("if not data[at]: at += 1")
        with self.block("else"):
            self.add(f"{tags}, at = read_tags(data, at)")
            self.add(f"budget -= len({tags})")
            self.add("if budget < 0: raise MalformedMessage('the message has too many tagged fields')")
            for field in tagged:
                with self.block(f"if {field.tag} in {tags}"):
                    self.add(f"{outer}, data, at = (data, at), {tags}[{field.tag}], 0")
                    self.value(names[field.name], field.shape)
                    self.add("if at > len(data): raise MalformedMessage('a tagged field runs past its end')")
                    self.add(f"data, at = {outer}")

    def fixed(self, targets: list[str], kinds: list[Kind]) -> None:
        layout = _layout(kinds)
        self.add(f"{', '.join(targets)}, = {self.constant('unpack', layout.unpack_from)}(data, at)")
        self.add(f"at += {layout.size}")

    def value(self, target: str, shape: Shape) -> None:
        if shape.kind.is_fixed:
            self.fixed([target], [shape.kind])
        elif shape.struct is not None and shape.nullable:
            self.add("at += 1")
            with self.block("if 0 < data[at - 1] < 0x80"):
                self.add(f"{target} = {self.struct(shape.struct)}")
            self.add(f"else: {target} = None")
        elif shape.struct is not None:
            self.add(f"{target} = {self.struct(shape.struct)}")
        else:
            self.length(shape)
            with self.block("if size >= 0"):
                self.content(target, shape)
            if shape.nullable:
                self.add(f"else: {target} = None")
            else:
                self.add("else: raise MalformedMessage('a field that cannot be null is null')")

    def length(self, shape: Shape) -> None:
        if not self.flexible:
            self.fixed(["size"], [_length_kind(shape)])
            return
        self.add("size = data[at] - 1")
        self.add("if size < 127: at += 1")
        self.add("else: size, at = read_uvarint(data, at); size -= 1")

    def content(self, target: str, shape: Shape) -> None:
        if shape.element is None:
            # Like Java, replace what is not UTF-8.
            text = "str({0}, 'utf-8', 'replace') if size <= {1} else read_long_string({0})"
            convert = {Kind.STRING: text, Kind.BYTES: "bytes({0})", Kind.RECORDS: "{0}"}[shape.kind]
            self.add(f"{target} = {convert.format('data[at : at + size]', primitives.MAX_STRING_BYTES // 3)}")
            self.add("at += size")
            return
        self.add("budget -= size")
        self.add("if budget < 0: raise MalformedMessage(f'an array claims {size} elements')")
        self.add(f"{target} = []")
        with self.block("for _ in range(size)"):
            element = self.variable("element")
            self.value(element, shape.element)
            self.add(f"{target}.append({element})")


class _Writer(_Source):
    """Appends the parts of `message` to the list `out`."""

    def message(self, message: type[Message]) -> None:
        with self.block("def write(message, out)"):
            self.struct("message", message, "out")
            self.add("return out")

    def struct(self, source: str, message: type[Message], out: str) -> None:
        runs, tagged = self.sections(message)
        for run in runs:
            sources = [f"{source}.{field.name}" for field in run]
            if run[0].shape.kind.is_fixed:
                self.fixed(sources, [field.shape.kind for field in run], out)
            else:
                self.value(sources[0], run[0].shape, out)
        if self.flexible and tagged:
            self.tags(source, tagged, out)
        elif self.flexible:
            self.add(f"{out}.append(b'\\0')")

    def tags(self, source: str, tagged: list[Field], out: str) -> None:
        tags, parts = self.variable("tags"), self.variable("parts")
        self.add(f"{tags} = []")
        for field in tagged:
            with self.block(f"if {source}.{field.name} != {self.default(field)}"):
                self.add(f"{parts} = []")
                self.value(f"{source}.{field.name}", field.shape, parts, is_tagged=True)
                self.add(f"{tags}.append(({field.tag}, {parts}))")
        self.add(f"{out}.append(join_tags({tags}) if {tags} else b'\\0')")

    def fixed(self, sources: list[str], kinds: list[Kind], out: str) -> None:
        self.add(f"{out}.append({self.constant('pack', _layout(kinds).pack)}({', '.join(sources)}))")

    def value(self, source: str, shape: Shape, out: str, is_tagged: bool = False) -> None:
        if shape.kind.is_fixed:
            self.fixed([source], [shape.kind], out)
            return
        value = self.variable("value")
        self.add(f"{value} = {source}")
        if shape.struct is not None and shape.nullable:
            # A byte says whether the structure follows. Kafka's byte for null is -1, but 0 in a tagged field.
            self.add(f"if {value} is None: {out}.append({bytes([0 if is_tagged else 0xFF])!r})")
            with self.block("else"):
                self.add(f"{out}.append(ONE_BYTE[1])")
                self.struct(value, shape.struct, out)
        elif shape.struct is not None:
            self.struct(value, shape.struct, out)
        elif shape.optional:
            size = -1 if shape.nullable else 0
            absent = bytes([size + 1]) if self.flexible else _layout([_length_kind(shape)]).pack(size)
            self.add(f"if {value} is None: {out}.append({absent!r})")
            with self.block("else"):
                self.content(value, shape, out)
        else:
            self.content(value, shape, out)

    def content(self, value: str, shape: Shape, out: str) -> None:
        if shape.kind is Kind.STRING:
            self.add(f"{value} = {value}.encode()")
        if self.flexible:
            self.add(f"size = len({value}) + 1")
            self.add(f"{out}.append(ONE_BYTE[size] if size < 128 else uvarint(size))")
        else:
            self.fixed([f"len({value})"], [_length_kind(shape)], out)
        if shape.element is None:
            self.add(f"{out}.append({value})")
            return
        element = self.variable("element")
        with self.block(f"for {element} in {value}"):
            self.value(element, shape.element, out)


def generate_reader(message: type[Message], version: int, flexible: bool) -> Any:
    source = _Reader(version, flexible)
    source.message(message)
    return source.build("read", message.__name__)


def generate_writer(message: type[Message], version: int, flexible: bool) -> Any:
    source = _Writer(version, flexible)
    source.message(message)
    return source.build("write", message.__name__)

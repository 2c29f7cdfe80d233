"""Reading a script's command line."""

import pytest
from hypothesis import given as for_any
from hypothesis import strategies

from ottla import __version__
from ottla.cli.scripts.flags import BadFlags, Flag, parse
from tests.support.scripting import Scripts

FLAGS = [Flag("topic", "", "T"), Flag("topic-id", "", "ID"), Flag("shift-by", "", "N"), Flag("execute", "")]
FLAGS += [Flag("state", "", "[S]")]
sh = Scripts()


@pytest.mark.parametrize(
    ("line", "found", "strays"),
    [
        ("--topic a --topic=b=c -topic d", [("topic", "a"), ("topic", "b=c"), ("topic", "d")], []),
        ("--shift-by -5 --topic --execute", [("shift-by", "-5"), ("topic", "--execute")], []),
        ("--exec --topic- x --sh=1", [("execute", None), ("topic-id", "x"), ("shift-by", "1")], []),
        ("--state --execute orders", [("state", None), ("execute", None)], ["orders"]),
        ("--state stable - -- --execute", [("state", "stable")], ["-", "--execute"]),
        ("--topic= --execute=true", [("topic", ""), ("execute", None)], []),
    ],
)
def test_flags_are_read_as_kafka_reads_them(line, found, strays):
    given = parse(FLAGS, line.split())
    assert (given.in_order, given.strays) == (found, strays)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--top a", "top is not a recognized option. Did you mean --topic or --topic-id?"),
        ("--exceute", "Did you mean --execute?"),
        ("--=x", "is not a recognized option"),
        ("--topic", "Option topic requires an argument"),
        ("--execute=false", "--execute takes no value"),
        ("\N{EM DASH}execute", "Type two hyphens in its place: --execute"),
        ("--shift-by 1 --shift-by 2", "Found multiple arguments for option shift-by"),
        ("--shift-by 1_0", "Cannot parse argument '1_0' of option shift-by"),
        ("--shift-by 9223372036854775808", "it must be from"),
    ],
)
def test_a_mistake_is_named(line, message):
    with pytest.raises(BadFlags) as caught:
        parse(FLAGS, line.split()).integer("shift-by")
    assert message in str(caught.value)


@for_any(strategies.lists(strategies.tuples(strategies.text("-= a'\N{EM DASH}"), strategies.booleans())))
def test_any_value_arrives_unchanged(values):
    words = [word for text, joined in values for word in ([f"--topic={text}"] if joined else ["--topic", text])]
    assert parse(FLAGS, words).values("topic") == [text for text, _ in values]


@pytest.mark.parametrize("tool", ["topics", "configs", "consumer-groups"])
def test_help_and_version_exit_as_kafkas_do(tool):
    assert "--bootstrap-server HOST:PORT" in sh(f"{tool} --help", 1).stderr
    assert sh(tool, 1) == sh(f"{tool} --describe --help", 1)
    assert sh(f"{tool} --version").stdout.startswith(f"ottla {__version__} ")
    assert sh(f"{tool} --n\x1bo", 1).stderr.startswith("n\\x1bo is not a recognized option")

"""The hosts file, and the ssh command that is made from it."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ottla.cli.cluster.in_sync import shortcomings
from ottla.cli.cluster.remote.hosts import Machine, read_hosts
from ottla.cli.cluster.remote.ssh import Ssh
from ottla.metadata.image import BrokerImage, ClusterImage, PartitionState, TopicImage
from ottla.textfiles.entry import SettingsError

MACHINES = [Machine(None, "k1", None, None), Machine("ops", "fd00::1", 2222, "/etc/my café/server.properties")]
TEXT = "k1\nops@[fd00::1]:2222 /etc/my café/server.properties\n"


def read(folder, content):
    (folder / "hosts").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_hosts(folder / "hosts")


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        *(TEXT.replace("\n", ending) for ending in ("\r\n", "\r", " \n\n", ",\n,\n", " # a note\n# another\n")),
        *(TEXT.replace("2 /", f"2{separator}/") for separator in ("\t", ",", "; ", " | ", "\xa0")),
        '"K1",""\n"ops@[fd00::1]:2222","/etc/my café/server.properties"',
    ],
)
def test_it_is_read_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == MACHINES


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((line, r"is not \[user@\]host") for line in ("-oProxyCommand=x", "-l@k", "a@-k", "$(x)", "`x`", "%h", "::1")),
        ("k2,k3", "one host on each line"),
        ("host file", "not the path"),
        ("k2 /a\x1b[2J", r"/a\\x1b\[2J is not the path"),
        ("k2,/a.properties,note", "several fields"),
        ("k2:0", "no port 0"),
        ("K1", "on line 1 too"),
        ("k2 /café".encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_bad_line_is_refused_with_its_number_and_cause(tmp_path, line, cause):
    with pytest.raises(SettingsError, match=f"hosts, line 3: .*{cause}"):
        read(tmp_path, b"k1\n\n" + (line if isinstance(line, bytes) else line.encode()))


def test_a_file_without_hosts_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="names no host"):
        read(tmp_path, "# none\n")


@given(st.text("k-@:[]1 /;$`'\"\\%=\t"))
def test_no_line_becomes_an_option_or_reaches_a_shell(tmp_path_factory, line):
    try:
        (machine,) = read(tmp_path_factory.getbasetemp(), line)
    except SettingsError:
        return
    *_, dashes, host, remote = Ssh(None, "~/my tools/ottla").command(machine)
    assert (dashes, shlex.split(remote)) == ("--", ["./my tools/ottla", "cluster", "agent"])
    assert all(word[0] != "-" and set(word) <= set("k-:1") for word in (host, machine.user or "k"))


def test_a_restart_waits_for_fenced_brokers_and_for_replicas_outside_the_isr():
    topic = TopicImage("t", b"", (PartitionState((1, 2), (2, 1), 1), PartitionState((1, 2), (1,), 1)))
    brokers = {1: BrokerImage(1, 0, {}), 2: BrokerImage(2, 0, {}), 3: BrokerImage(3, 0, {}, is_fenced=True)}
    image = ClusterImage(brokers=brokers, topics={"t": topic})
    assert shortcomings(image, [1, 2, 3]) == ["broker 3 is not serving", "t-1 waits for broker 2"]


@pytest.mark.parametrize("title", ["host", "Brokers", '"Hostname",'])
def test_a_title_is_not_taken_for_a_host(tmp_path, title):
    with pytest.raises(SettingsError, match=r"line 1: .* looks like a title"):
        read(tmp_path, f"{title}\nk1\n")
    assert read(tmp_path, "ops@broker\n") == [Machine("ops", "broker", None, None)]

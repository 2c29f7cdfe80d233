"""What all commands share: finding the cluster, exit codes, prompts, pipes, completion and help."""

import contextlib
import os
import pty
import re
import signal
import socket
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from ottla.cli import main
from ottla.cli.exits import MEANINGS, Exit
from ottla.cli.output import print_table
from ottla.cli.progress import progress_bar
from ottla.cli.target import Target
from ottla.testing import Cluster
from tests.support.operating import Operator
from tools.command_reference import contexts, rendered

OTTLA = [sys.executable, "-m", "ottla"]


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.create_topic("orders")
        yield cluster


@pytest.fixture
def ottla(cluster):
    return Operator(cluster.bootstrap_servers)


@pytest.fixture
def deaf():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


@contextlib.contextmanager
def interruptible(*arguments, **options):
    """A shell's background job ignores SIGINT, and would pass that on."""
    program = "import signal, ottla.cli; signal.signal(signal.SIGINT, signal.default_int_handler); ottla.cli.main()"
    with subprocess.Popen([sys.executable, "-c", program, *arguments], stderr=subprocess.PIPE, **options) as child:
        try:
            yield child
            child.wait()
        finally:
            child.kill()


def address(bound):
    return f"127.0.0.1:{bound.getsockname()[1]}"


def test_the_command_line_wins_over_the_file_and_that_over_the_defaults(tmp_path):
    (file := tmp_path / "client.properties").write_text(
        "bootstrap.servers=a:1\r\ndefault.api.timeout.ms=9", "utf-8-sig"
    )
    assert Target().options()["bootstrap_servers"] == "localhost:9092"
    assert {"bootstrap_servers", "default_api_timeout_ms"}.isdisjoint(Target(None, str(file)).options())
    options = Target("b:2", str(file), 600).options(acks=1)
    assert (options["bootstrap_servers"], options["default_api_timeout_ms"], options["acks"]) == ("b:2", 600, 1)


def test_a_properties_file_can_name_the_cluster_and_its_mistakes_have_a_line(ottla, tmp_path):
    (file := tmp_path / "client.properties").write_text(f"bootstrap.servers={ottla.bootstrap}\n")
    ottla.environment["OTTLA_BOOTSTRAP_SERVERS"] = None
    assert "orders" in ottla(f"topics list --command-config {file}").stdout
    file.write_text(f"bootstrap.servers={ottla.bootstrap}\nrequest.timeout.ms=soon")
    assert "line 2" in ottla(f"topics list --command-config {file}", 1).stderr
    assert "cannot read" in ottla(f"topics list -b {ottla.bootstrap} --command-config {file}.gone", 1).stderr


def test_a_missing_broker_is_reported_without_waiting_for_it(ottla, deaf):
    error = ottla(f"topics list -b {address(deaf)} --api-timeout 1d", Exit.UNREACHABLE).stderr
    assert address(deaf) in error
    assert "--bootstrap-server" in error
    assert "orders" in ottla(f"topics list -b {address(deaf)},{ottla.bootstrap}").stdout
    deaf.listen()
    ottla(f"doctor -b {address(deaf)} --api-timeout 60ms", Exit.UNREACHABLE)


def test_a_data_folder_wins_over_the_environment(ottla, tmp_path):
    assert "no cluster" in ottla(f"cluster status --data-dir {tmp_path}", 3).stdout
    ottla(f"cluster status --data-dir {tmp_path} -b {ottla.bootstrap}", Exit.USAGE)


def test_a_change_whose_answer_is_lost_is_not_repeated(cluster, ottla):
    cluster.drop_next_reply("CreateTopics")
    assert "may have taken effect" in ottla("topics create once", Exit.OUTCOME_UNKNOWN).stderr
    cluster.fail_next("DeleteTopics", "NOT_CONTROLLER")
    assert ottla("topics delete once --yes").stdout == "Deleted topic once.\n"


@pytest.mark.parametrize(("answer", "code"), [(b"\n", 7), (b"Y\n", 0), (None, 130)])
def test_a_person_at_a_terminal_is_asked(cluster, ottla, answer, code):
    cluster.create_topic(name := f"asked-{code}")
    keyboard, terminal = pty.openpty()
    with interruptible("topics", "delete", name, stdin=terminal, env=os.environ | ottla.environment) as child:
        question = f"Delete {name}, with 0 records? [y/N] ".encode()
        assert child.stderr.read(len(question)) == question
        child.send_signal(signal.SIGINT) if answer is None else os.write(keyboard, answer)
        assert b"Traceback" not in child.stderr.read()
    os.close(keyboard), os.close(terminal)
    assert child.returncode == code
    assert (name in ottla("topics list").stdout) == bool(code)


def test_ctrl_c_ends_a_wait_quietly(deaf):
    deaf.listen()
    command = ["groups", "list", "-b", address(deaf), "--api-timeout", "1h"]
    with interruptible(*command) as child, deaf.accept()[0] as connection:
        connection.recv(1)
        child.send_signal(signal.SIGINT)
        assert (child.stderr.read(), child.wait()) == (b"", Exit.INTERRUPTED)


def test_a_closed_pipe_ends_it_quietly(ottla):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*OTTLA, "topics", "list"], stdout=writing, stderr=subprocess.PIPE, env=os.environ | ottla.environment
    )
    os.close(writing)
    assert (done.stderr, done.returncode) == (b"", Exit.CLOSED_PIPE)


def test_a_progress_bar_shows_on_a_terminal_with_its_text_as_text(monkeypatch, capsys):
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", "120")
        with progress_bar("[/bold]", 4) as report:
            report(1, detail="\x07")
        shown = capsys.readouterr().err
        assert [part in shown for part in ("[/bold]", "25%", "\\x07")] == [is_terminal] * 3


def test_a_table_lines_up_wide_characters_and_spells_out_control_characters(capsys):
    print_table(("NAME", ">N"), [("订单", 10), ("a\t\u202e", None), ((1, 2), 0)])
    assert capsys.readouterr().out.splitlines() == [
        "NAME        N",
        "订单       10",
        "a\\t\\u202e   -",
        "1,2         0",
    ]


def test_a_shell_is_offered_the_names_that_are_safe_to_type(ottla, deaf):
    def offered(line):
        words = {"_OTTLA_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        result = CliRunner().invoke(main, prog_name="ottla", env=ottla.environment | words, catch_exceptions=False)
        return [one.removeprefix("plain,") for one in result.stdout.split("\n") if one]

    for group in ("billing", "'bill $(x)'"):
        ottla(f"groups reset {group} -t orders --to-latest --yes")
    assert offered("ottla topics describe or") == offered("ottla doctor --topic or") == ["orders"]
    assert offered("ottla groups reset bil") == ["billing"]
    assert offered(f"ottla topics describe -b {address(deaf)} or") == []
    as_bash_cuts_it, ottla.environment["OTTLA_BOOTSTRAP_SERVERS"] = ottla.bootstrap.replace(":", " : "), address(deaf)
    assert offered(f"ottla consume -b {as_bash_cuts_it} or") == ["orders"]
    assert offered(f"ottla doctor --bootstrap-server = {as_bash_cuts_it} --topic = or") == ["orders"]
    assert "_OTTLA_COMPLETE=zsh_complete" in ottla("completion zsh").stdout


def test_help_imports_nothing_heavy():
    program = "import sys, ottla.cli; ottla.cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"asyncio", "msgspec", "rich", "ssl", "ottla.protocol"}.isdisjoint(loaded)


def test_every_command_has_examples_whose_options_exist():
    for context in contexts():
        if not isinstance(command := context.command, click.Group):
            shown = re.sub(r"\$\(.*?\)", "", command.help.partition("Example")[2])
            examples = re.findall(rf"{context.command_path}\b([^|#\n]*)", shown)
            assert examples, context.command_path
            known = {name for option in command.params for name in option.opts + option.secondary_opts}
            used = {word for example in examples for word in example.split() if re.fullmatch("--?[a-z][a-z-]*", word)}
            assert used <= known, context.command_path


def test_the_reference_has_every_command_and_every_exit_code():
    page = rendered()
    assert all(f"# {context.command_path}\n" in page for context in contexts())
    assert page.count("`--command-config FILE`") == 1
    assert all(f"| {code.value} | {MEANINGS[code]} |" in page for code in Exit)


@pytest.mark.parametrize("option", ["-b", "--command-config"])
def test_an_unset_variable_does_not_stand_for_the_default_cluster(ottla, monkeypatch, option):
    monkeypatch.setattr("ottla.cli.target.DEFAULT_SERVERS", ottla.bootstrap)
    assert "it is empty" in ottla(f"topics delete orders --yes {option} ''", Exit.USAGE).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run shop --processes 2 -b ''", "it is empty"),
        ("dlt redrive orders --yes --to ''", "it is empty"),
        ("console -b live=", "live= names no broker"),
    ],
)
def test_an_unset_variable_does_not_stand_for_any_other_default(ottla, monkeypatch, line, cause):
    monkeypatch.setattr("ottla.cli.target.DEFAULT_SERVERS", ottla.bootstrap)
    assert cause in ottla(line, Exit.USAGE).stderr


def test_a_slip_destroys_nothing(cluster, ottla):
    ottla("produce kept", input="a")
    ottla("consume kept --group keeper")
    assert "in the future" in ottla("topics truncate kept --before 2999-01-01 --yes", Exit.USAGE).stderr
    assert "--internal" in ottla("topics delete kept __consumer_offsets --yes", 1).stderr
    assert "with" in ottla("topics delete __consumer_offsets --internal", Exit.NOT_CONFIRMED).stderr
    ottla("transactions abort --hanging --topic '' --yes", 1)
    ottla("groups list --state emtpy", Exit.USAGE)
    assert "keeper" in ottla("groups list --state empty").stdout
    assert "Deleted 1 record" in ottla("topics truncate kept --before now --yes").stderr


def test_a_name_that_is_no_text_and_a_closed_output_get_no_traceback(ottla, monkeypatch):
    assert "cannot be written in utf-8" in ottla("consume orders --group \udcff", 1).stderr
    monkeypatch.setattr(sys, "stdout", None)
    assert main(["topics", "create", "unseen", "-b", ottla.bootstrap], standalone_mode=False) is None


def test_a_reset_says_which_lines_of_its_file_it_leaves_out(ottla, tmp_path):
    (file := tmp_path / "saved.csv").write_text("billing,orders,0,0\nBilling,orders,1,0\n")
    assert "such as 'Billing'" in ottla(f"groups reset billing --from-file {file} --dry-run").stderr

"""Each way of installing gives a working `ottla` command, with a C compiler and without one."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.clients.admin import create_topic
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import CODECS, Record
from tests.support.clients.member import Member
from tests.support.effort import WHOLE, share_or_whole
from tests.support.processes import BrokerProcess
from tests.support.tools import require, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parents[2]
INSTALL_TIMEOUT_S = 1200
EVERY_INSTALL = [(source, loops) for source in ("path", "wheel", "git") for loops in ("compiled", "plain Python")]
SHARE = [("path", "plain Python"), ("wheel", "compiled"), ("git", "plain Python")]  # Compiling takes minutes.


@pytest.fixture
def checkout(tmp_path):
    """A new repository of the work tree's files, without anything built."""
    git, copy = require("git"), tmp_path / "checkout"
    for name in run(git, "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=Everything"]):
        run(git, *arguments, cwd=copy)
    return copy


def user_environment(loops):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTHON"))}
    if loops == "compiled":
        require("cc")
        return (
            environment if WHOLE else {**environment, "CFLAGS": "-O0"}
        )  # The suite itself runs on an optimised build.
    return {**environment, "CC": "false"}


def console_files(packages):
    """The templates and static files, by name."""
    console = packages / "ottla" / "console"
    paths = (path for folder in ("templates", "static") for path in (console / folder).rglob("*") if path.is_file())
    return {path.relative_to(console).as_posix(): path.read_bytes() for path in paths}


def check_serves_every_codec(address):
    topic, client = create_topic(address), ConfluentClient()
    for codec in CODECS:
        client.produce(address, topic, [Record(0, codec, "ottla " * 100)], {"compression.type": codec})
    with Member(client, address, topic, "group") as member:
        assert tuple(record.key for record in member.read(len(CODECS))) == CODECS


@pytest.mark.parametrize(("source", "loops"), EVERY_INSTALL if WHOLE else SHARE)
def test_pip_installs_a_broker_that_serves_records(checkout, tmp_path, source, loops):
    environment, scripts = user_environment(loops), tmp_path / "venv" / "bin"
    requirement = f"git+{checkout.as_uri()}" if source == "git" else checkout
    if source == "wheel":
        # Built by way of the source distribution, which is thereby checked too.
        run(sys.executable, "-m", "build", checkout, env=environment, timeout_s=INSTALL_TIMEOUT_S)
        [requirement] = checkout.glob("dist/*.whl")
    run(sys.executable, "-m", "venv", scripts.parent)
    run(scripts / "pip", "install", requirement, env=environment, timeout_s=INSTALL_TIMEOUT_S)
    shipped = console_files(checkout / "src")
    shutil.rmtree(checkout)

    [site_packages] = scripts.parent.glob("lib/python*/site-packages")
    assert {"templates/overview.html", "static/frame.css"} <= shipped.keys()
    assert console_files(site_packages) == shipped
    assert f"({loops} record loops)" in run(scripts / "ottla", "--version").stdout
    with BrokerProcess(tmp_path / "broker", program=(str(scripts / "ottla"),)) as broker:
        assert f"{loops} record loops" in broker.log
        check_serves_every_codec(broker.address)
        broker.stop()


def test_make_run_starts_a_broker_from_a_fresh_clone_and_ctrl_c_stops_it(checkout, tmp_path):
    command = [require("make"), "-C", checkout, "run", f"PYTHON={sys.executable}", "ARGS=--port 0"]
    with subprocess.Popen(
        command,
        env=user_environment(share_or_whole("plain Python", "compiled")),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as make:
        try:
            output = ""
            while "ready on " not in output:
                line = make.stderr.readline()
                assert line, f"make ended early:\n{output}"
                output += line
            check_serves_every_codec(re.search(r"ready on (\S+:\d+)", output)[1])
            os.killpg(make.pid, signal.SIGINT)
            assert "Traceback" not in make.communicate(timeout=60)[1]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(make.pid, signal.SIGKILL)
    assert (checkout / "ottla-data" / "meta.properties").exists()
    assert run("git", "status", "--porcelain", cwd=checkout).stdout == ""

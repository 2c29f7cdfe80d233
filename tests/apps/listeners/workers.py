"""`ottla run` as a child process, with the app that the tests of signals and crashes give it."""

import asyncio
import itertools
import json
import os
import re
import signal
import sys
from pathlib import Path

import ottla
from tests.support.processes import ServerProcess

ROOT = Path(__file__).parents[3]


class Worker(ServerProcess):
    def __init__(self, folder, *arguments):
        super().__init__(folder)
        self.arguments = arguments

    @classmethod
    def recording(cls, folder, site, *arguments, **options):
        """Its handler notes each record in a file that all of a test's workers share, and copies it to `site.out`."""
        folder.mkdir(parents=True, exist_ok=True)
        scene = [site.servers, site.topic, site.out, str(folder.parent), {"group_id": site.group} | options]
        program = f"from {__name__} import build\napp = build(*{scene!r})\n"
        (folder / "shop.py").write_text(f"import sys\nsys.path.append({str(ROOT)!r})\n{program}")
        return cls(folder, "shop:app", *arguments)

    def prepare(self):
        return [sys.executable, "-m", "ottla", "run", *map(str, self.arguments)]

    def ready_port(self):
        return " takes " in self.latest_log

    @property
    def children(self):
        return [int(number) for number in re.findall(r"started worker (\d+)", self.latest_log)]


def calls(folder):
    """The process and the number of each call that has returned."""
    file = folder / "calls"
    return [tuple(json.loads(line)) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def build(servers, topic, out_topic, folder, options):
    """The handler fails on a negative number, waits from the one in the file `gate`, and dies after `lifespan`."""
    timing = {"session_timeout_ms": 1500, "heartbeat_interval_ms": 50, "transaction_timeout_ms": 1500}
    app = ottla.App(servers, retry_backoff_ms=10, retry_backoff_max_ms=100, fetch_max_wait_ms=50, **timing)
    journal, gate = os.open(f"{folder}/calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT), Path(folder, "gate")

    lifespan = int(Path(folder, "lifespan").read_text()) if Path(folder, "lifespan").exists() else 0
    returns = itertools.count(1)

    def is_held(number):
        return gate.exists() and number >= int(gate.read_text() or 0)

    @app.listener(
        topic, **{"commit_interval": 0.02, "dedupe_by": str if "dedupe_window" in options else None} | options
    )
    async def copy(number: int, out: ottla.Outbox):
        while is_held(number):
            Path(folder, "waiting").touch()
            await asyncio.sleep(0.01)
        await asyncio.sleep(number % 5 / 1000)
        assert number >= 0
        out.send(out_topic, number, key=str(number % 23))
        os.write(journal, f"[{os.getpid()}, {number}]\n".encode())
        if next(returns) == lifespan:
            os.kill(os.getpid(), signal.SIGKILL)

    return app

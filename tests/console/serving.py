"""Runs a console on a thread of this process, and talks to it over plain HTTP."""

import asyncio
import http.client
import json
import queue
import threading
from typing import NamedTuple
from urllib.parse import urlencode

from ottla.console.config import ClusterConfig, ConsoleConfig
from ottla.console.server import serve
from tests.support.waiting import wait_until


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


class Served:
    """The first cluster is named `main`, and the paths of `get`, `post` and `page` lie below it."""

    def __init__(self, bootstrap, options=None, store=None, others=(), **settings):
        main = ClusterConfig("main", {"bootstrap_servers": bootstrap, **(options or {})}, store)
        self.config = ConsoleConfig((main, *others), **{"port": 0, "interval_ms": 100, **settings})

    def __enter__(self):
        ready = queue.Queue()

        async def run():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            try:
                await serve(self.config, self._stop, ready.put)
            except Exception as error:
                ready.put(error)

        self._thread = threading.Thread(target=lambda: asyncio.run(run()), daemon=True)
        self._thread.start()
        if isinstance(url := ready.get(timeout=60), Exception):
            raise url
        self.url, self.port, self.root = url, int(url.rpartition(":")[2]), f"{url}/clusters/main"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(60)
        assert not self._thread.is_alive()

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def fetch(self, path, status=200, prefix="/api", /, **query):
        reply = self.request("GET", f"{prefix}/clusters/main{path}?{urlencode(query)}")
        assert status in (None, reply.status), reply.text
        return reply

    def get(self, path, status=200, /, **query):
        return self.fetch(path, status, **query).json

    def page(self, path, status=200, /, **query):
        return self.fetch(path, status, "", **query).text

    def post(self, path, status=200, /, **body):
        reply = self.request("POST", f"/api/clusters/main{path}", json.dumps(body), {"X-Ottla-Console": "1"})
        assert reply.status == status, reply.text
        return reply.json

    def until(self, path, condition, /, **query):
        """The first answer that meets the condition."""

        def met():
            reply = self.fetch(path, None, **query)
            return [reply.json] if reply.status == 200 and condition(reply.json) else None

        return wait_until(met, f"{path} to change", interval_s=0.03)[0]

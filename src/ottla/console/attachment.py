"""Sends a download, and breaks it off if it fails on its way, so that a part never passes for the whole file."""

import logging
import re

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from ottla.console.views.downloads import Download
from ottla.errors import OttlaError

logger = logging.getLogger("ottla.console")


class Attachment(StreamingResponse):
    """`first` is the chunk that has been taken already. It is in `under_way` while it holds its reader."""

    def __init__(self, download: Download, first: bytes, under_way: set["Attachment"]) -> None:
        name = re.sub(r"[^A-Za-z0-9._-]", "_", download.name)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        super().__init__(download.chunks, media_type=download.media_type, headers=headers)
        self._download, self._first, self._under_way = download, first, under_way

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._under_way.add(self)
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._under_way.remove(self)
            await self._download.chunks.aclose()

    async def stream_response(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self._first, "more_body": True})
        try:
            async for chunk in self._download.chunks:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except OttlaError as error:  # The server closes the connection of a response that has no end.
            logger.warning("the download of %s was broken off: %s", self._download.name, error)
        else:
            await send({"type": "http.response.body", "body": b""})

"""Chooses the event loop."""

import asyncio


def fastest_loop() -> asyncio.AbstractEventLoop:
    """A new one: uvloop's, where that is installed."""
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()

"""Chromium, kept off the network, and pages that fail on any error of theirs."""

import contextlib
import shutil

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PATIENCE_MS = 60_000


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def launched():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium(), args=_FLAGS) as browser,
    ):
        yield browser


@contextlib.contextmanager
def watched_page(browser, **options):
    """Chromium reports a violation of the content security policy as an error too.

    A test that provokes an HTTP status adds it to the page's `expected`.
    """
    with browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options}) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(_PATIENCE_MS)
        page.expected = set()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: (errors.append(f"a script ran: {dialog.message}"), dialog.dismiss()))
        yield page
    assert not [text for text in errors if not any(f"status of {status} " in text for status in page.expected)]

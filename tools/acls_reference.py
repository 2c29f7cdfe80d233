"""Rewrites the table in docs/acls.md from the permissions in the broker's routes."""

from pathlib import Path

from ottla.broker.routes import ROUTES
from tools.pages import table, with_tables

PAGE = Path(__file__).resolve().parent.parent / "docs" / "acls.md"


def refreshed(page: str) -> str:
    rows = sorted((route.api.name, route.permission.needs) for route in ROUTES.values())
    return with_tables(page, {"permissions": table(("API", "Needs"), rows)})


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")

"""Rewrites the tables in docs/compatibility.md from the broker's routes and the differential test's table."""

from pathlib import Path

from ottla.broker.routes import ROUTES
from tests.differential.known import KNOWN
from tools.pages import table, with_tables

PAGE = Path(__file__).resolve().parent.parent / "docs" / "compatibility.md"


def refreshed(page: str) -> str:
    apis = [ROUTES[key].api for key in sorted(ROUTES)]
    versions = table(
        ("API", "Key", "Lowest version", "Highest version"),
        ((api.name, str(api.key), str(api.min_version), str(api.max_version)) for api in apis),
    )
    differences = "\n".join(
        f"### {area}\n\n"
        + table(
            ("When", "Kafka", "Ottla", "Why", "Compared"),
            ((one.when, one.kafka, one.ottla, one.reason, "yes" if one.signs else "no") for one in listed),
        )
        for area, listed in KNOWN.items()
    )
    return with_tables(page, {"apis": versions, "differences": differences})


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")

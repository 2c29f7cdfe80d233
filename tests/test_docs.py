"""The docs are true where a program can tell: the quick start runs, links lead somewhere, references are current."""

import re
from pathlib import Path

import pytest

from tools import client_reference, command_reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_quick_start_prints_what_it_sent(kafka_broker, capsys):
    [program] = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), flags=re.DOTALL)
    exec(program.replace("localhost:9092", kafka_broker.bootstrap_servers), {})
    assert capsys.readouterr().out == "b'paid'\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors_of(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "code", prose_of(page)))
    assert list(filter(is_broken, links)) == []


def test_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []


def test_reference_of_the_clients_is_current():
    page = client_reference.PAGE.read_text(encoding="utf-8")
    assert page == client_reference.refreshed(page), "run python -m tools.client_reference"


def test_reference_of_the_commands_is_current():
    page = command_reference.PAGE.read_text(encoding="utf-8")
    assert page == command_reference.rendered(), "run python -m tools.command_reference"

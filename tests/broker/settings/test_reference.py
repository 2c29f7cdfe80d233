"""The reference page says what the declarations say."""

from tools.settings_reference import PAGE, refreshed


def test_reference_page_is_current() -> None:
    page = PAGE.read_text(encoding="utf-8")
    assert page == refreshed(page), "run python -m tools.settings_reference"

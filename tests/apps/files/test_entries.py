"""Cutting bytes into entries."""

import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ottla.apps.files.contents import Contents
from ottla.apps.files.entries import Cut, Ending, cut
from ottla.apps.files.plan import Plan

START = re.compile(rb"^S")


@pytest.mark.parametrize(
    ("data", "ending", "start", "expected"),
    [
        (b"a\r\n\nb\nha", Ending.PAUSE, None, Cut([b"a", b"", b"b"], 6)),
        (b"a\nha", Ending.END, None, Cut([b"a", b"ha"], 4)),
        (b"S1\n x\nS2\n y\n", Ending.MORE, START, Cut([b"S1\n x"], 6)),
        (b"S1\r\n x\r\nS", Ending.PAUSE, START, Cut([b"S1\n x"], 8)),
        (b"S1\n1234\n5678\n", Ending.MORE, START, Cut([b"S1\n1234"], 8, is_broken=True)),
        (b"S1\n123456789", Ending.MORE, START, Cut([b"S1"], 3)),
        (b"123456789\n", Ending.MORE, None, Cut([b"12345678"], 8, is_piece=True)),
        (b"12345678", Ending.PAUSE, None, Cut([], 0)),
        (bytes(100) + b"a\n", Ending.MORE, None, Cut([], 100)),
    ],
)
def test_only_what_is_whole_is_cut(data, ending, start, expected):
    assert cut(data, ending, 8, start, is_mid_line=False) == expected


@given(st.lists(st.text("Sab\n", max_size=30)), st.integers(1, 12), st.booleans())
def test_entries_and_pieces_add_up_to_the_file_however_it_arrives(writes, max_bytes, joins):
    text, offset, rebuilt = b"", 0, b""
    for write, ending in [*((write, Ending.MORE) for write in writes), ("\n", Ending.END)]:
        text += write.encode()
        while True:
            data, is_mid_line = text[offset : offset + 2 * max_bytes + 4], text[:offset][-1:] not in b"\n"
            follows = ending if offset + len(data) == len(text) else Ending.MORE
            made = cut(data, follows, max_bytes, START if joins else None, is_mid_line)
            if not made.size:
                break
            assert all(len(entry) <= max_bytes for entry in made.entries)
            offset += made.size
            rebuilt += b"\n".join(made.entries) + (b"\n" if text[offset - 1] == 10 else b"")
    assert rebuilt == text


@given(st.lists(st.tuples(st.integers(0, 700_000), st.integers(0, 300_000)), max_size=5))
def test_gzip_reads_as_the_plain_file_does_in_any_order(tmp_path_factory, reads):
    text, path = b"0123456789abcdefg" * 35_000, tmp_path_factory.getbasetemp() / "two-members.gz"
    if not path.exists():
        path.write_bytes(gzip.compress(text[:1000]) + gzip.compress(text[1000:]))
    contents = Contents(str(path))
    assert [contents.read(offset, size) for offset, size in reads] == [text[at : at + size] for at, size in reads]
    contents.close()


@given(st.lists(st.text("ab|.^ -", max_size=4), max_size=3), st.lists(st.text("ab .-", max_size=6)))
def test_entry_goes_by_the_first_route_that_is_found_in_it(patterns, texts):
    routes = [(re.compile(pattern.encode()), f"t{number}") for number, pattern in enumerate(patterns)]
    entries = [text.encode() for text in texts]
    expected = [next((topic for pattern, topic in routes if pattern.search(entry)), "rest") for entry in entries]
    assert Plan("name", "rest", line_routes=routes).topics_of_entries(entries, "rest") == expected

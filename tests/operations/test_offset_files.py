"""The CSV of offsets, however it was saved."""

import pytest

from ottla.errors import OttlaError
from ottla.operations.offset_files import as_csv, read_offsets, read_offsets_by_group
from ottla.operations.resets import OffsetChange, ResetPlan

PLAIN = "orders,0,1200\npay.v2,11,0\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        *(PLAIN.replace("\n", end).encode() for end in ("\r\n", "\r", "\n\n", ",,\n,,,\n", "  \n# a note, 2\n")),
        *(PLAIN.replace(",", separator).encode() for separator in (";", "\t", "|", " ", "   ", " , ")),
        b'sep=;\n"orders";"0";"1200,00"\npay.v2;11;0',
        b"Offset,Topic,Partition,Note\n1200,orders,0,late\n0,pay.v2,11,\n",
        b"GROUP TOPIC PARTITION NEW-OFFSET\ng     orders 0 1200\ng pay.v2 11 0\n",
        b"g,orders,0,1200\nanother; a b c d e f,orders,0,5\ng,pay.v2,11,0\ng,pay.v2,11,0\n",
    ],
)
def test_every_way_of_saving_it_reads_alike(tmp_path, data):
    (file := tmp_path / "offsets.csv").write_bytes(data)
    assert read_offsets(file, "g") == {("orders", 0): 1200, ("pay.v2", 11): 0}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no offsets for group 'g'"),
        ("other,orders,0,1", "has no offsets for group 'g'"),
        ("\norders,0", "line 2: it has 2 values, and not 3"),
        ("orders,0,1\norders,1,1,200", "line 2: it has 4 values, and not 3"),
        ('orders,0,"1,200"', "line 1: '1,200' is no offset"),
        ("orders;0;1.000", "line 1: '1.000' is no offset"),
        ("orders,0,1.2E+11", "is no offset"),
        ("orders,-1,5", "is no partition"),
        ("orders,0,1\norders,0,2", "line 2: an earlier line gives orders-0 another offset"),
        ("ord\x1bers,0,1", r"'ord\\x1bers' is no topic's name"),
    ],
)
def test_a_doubtful_file_is_refused_with_line_and_cause(tmp_path, text, cause):
    (file := tmp_path / "offsets.csv").write_text(text)
    with pytest.raises(OttlaError, match=cause):
        read_offsets(file, "g")


def test_an_export_reads_back_and_carries_no_formula(tmp_path):
    names = ['a, "b"; c d', "=1+1", "'=x", "#ops"]
    plans = [ResetPlan(name, "Empty", 0, (OffsetChange("t", 0, 3, 7, 0, 9, 7),)) for name in names]
    assert as_csv(plans[:1]) == "t,0,7\n"
    (file := tmp_path / "offsets.csv").write_text(as_csv(plans))
    assert "\n'=1+1,t,0,7\n" in file.read_text()
    assert read_offsets_by_group(file) == {name: {("t", 0): 7} for name in names}

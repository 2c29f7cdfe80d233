"""A properties file means the same however it was saved."""

import codecs
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from ottla.broker.settings import Settings, SettingsError, load_settings

TEXT = "# 分区数\nnum.partitions=3\n\nlog.dirs=/srv/数据\n"


def load(folder: Path, data: bytes) -> tuple[Settings, list[str]]:
    file = folder / "server.properties"
    file.write_bytes(data)
    return load_settings(file)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(TEXT.encode(), id="utf-8"),
        pytest.param(TEXT.encode("utf-8-sig"), id="utf-8 with a mark"),
        pytest.param(TEXT.encode("utf-16"), id="utf-16 with a mark"),
        pytest.param(codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), id="big-endian utf-16 with a mark"),
        pytest.param(TEXT.encode("utf-16-le"), id="utf-16 without a mark"),
        pytest.param(TEXT.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(TEXT.replace("\n", "\r").encode(), id="cr"),
        pytest.param(TEXT.replace("\n", " \t\xa0\n  ").encode(), id="spaces around lines"),
        pytest.param(TEXT.replace("=", " : ").encode(), id="colons"),
        pytest.param(TEXT.replace("=", " ").encode(), id="spaces as separators"),
        pytest.param(TEXT.replace("=", "=\\ \n    ").encode(), id="continued lines"),
        pytest.param(TEXT.replace("数据", "\\u6570\\u636e").rstrip().encode(), id="escapes and no last newline"),
        pytest.param("# 誠\n".encode("gbk") + TEXT.split("\n", 1)[1].encode(), id="gbk comment in a utf-8 file"),
    ],
)
def test_file_reads_the_same_however_it_is_saved(tmp_path: Path, data: bytes) -> None:
    settings, warnings = load(tmp_path, data)
    assert (settings.num_partitions, settings.log_dirs, warnings) == (3, ("/srv/数据",), [])


@pytest.mark.parametrize(
    ("comment", "folder", "encoding", "name"),
    [
        ("路径", "/srv/数据", "gbk", "GBK"),
        ("path", "/srv/誠", "gbk", "GBK"),  # Its second byte is a backslash.
        ("路径", "/srv/目录", "gbk", "GBK"),  # Its bytes are valid UTF-8 too.
        ("chemin", "/srv/données", "latin-1", "Latin-1"),
    ],
)
def test_path_in_a_legacy_encoding_is_read_and_the_guess_is_shown(
    tmp_path: Path, comment: str, folder: str, encoding: str, name: str
) -> None:
    settings, (warning,) = load(tmp_path, f"# {comment}\nlog.dirs={folder}\nnum.partitions=3\n".encode(encoding))
    assert (settings.log_dirs, settings.num_partitions) == ((folder,), 3)
    assert f"line 2: log.dirs was read as {name}, which gives {folder}." in warning


def test_error_names_the_file_line_key_and_value(tmp_path: Path) -> None:
    with pytest.raises(SettingsError) as raised:
        load(tmp_path, b"# note\r\nlog.dirs=/a,\\\r\n  /b\r\n\r\nnum.partitions=0\r\n")
    assert str(raised.value) == (
        f"{tmp_path}/server.properties, line 5: num.partitions=0: it is too small. Use a whole number from 1."
    )


def test_last_of_two_values_wins_with_a_warning(tmp_path: Path) -> None:
    settings, (warning,) = load(tmp_path, b"num.partitions=2\nnum.partitions=3\n")
    assert settings.num_partitions == 3
    assert warning.endswith(f"line 2: num.partitions replaces the value given at {tmp_path}/server.properties, line 1.")


def test_empty_file_gives_the_defaults_with_a_warning(tmp_path: Path) -> None:
    assert load(tmp_path, b"") == (
        Settings(),
        [f"{tmp_path}/server.properties holds no settings, so the defaults apply."],
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(b"\nlog.dirs=C:\\users\\me", "line 2: .* backslash starts an escape", id="bad escape"),
        pytest.param(b"log.dirs=D:\\kafka\\logs", "Windows path", id="drive letter"),
        pytest.param(b"log.dirs=data\\topics", "control character", id="backslash"),
        pytest.param(b"PK\x03\x04\0\0", "not text", id="binary"),
        pytest.param(TEXT.encode("utf-16")[:-1], "cut short", id="half a character"),
        pytest.param(b"#" * (2**20 + 1), "larger than 1 MiB", id="huge"),
    ],
)
def test_file_that_would_be_misread_is_refused(tmp_path: Path, data: bytes, message: str) -> None:
    with pytest.raises(SettingsError, match=message):
        load(tmp_path, data)


def test_missing_file_is_named(tmp_path: Path) -> None:
    with pytest.raises(SettingsError, match=r"cannot read .*absent: No such file"):
        load_settings(tmp_path / "absent")


_KEYS = st.sampled_from([b"log.dirs=", b"listeners=", b"node.id=", b"log.cleanup.policy=", b"broker.rack=", b"#", b""])
_PIECES = st.sampled_from([b"\\", b"\\u", b"\\ud800", b"~", b",", b"A://", b":1", b"\xff\xfe"]) | st.binary(max_size=4)


@hypothesis_settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(_KEYS, st.lists(_PIECES, max_size=4)), max_size=3))
def test_any_file_loads_or_gets_a_one_line_message(
    tmp_path_factory: pytest.TempPathFactory, lines: list[tuple[bytes, list[bytes]]]
) -> None:
    try:
        _, messages = load(tmp_path_factory.getbasetemp(), b"\n".join(key + b"".join(value) for key, value in lines))
    except SettingsError as error:
        messages = [str(error)]
    assert all(message.isprintable() for message in messages)

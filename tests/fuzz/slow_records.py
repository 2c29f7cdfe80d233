"""A second reader of a batch's records, which shares no code with Ottla's and is too simple to be fast."""

import io


class _Unreadable(Exception):
    pass


def read_slowly(body, count, *, whole=False):
    """Offset delta, timestamp delta, key, value and headers of each. None if they are not there, or if more follows."""
    stream = io.BytesIO(body)
    try:
        records = [_record(io.BytesIO(_take(stream, _varint(stream, 32)))) for _ in range(count)]
    except _Unreadable:
        return None
    return None if whole and stream.read() else records


def _record(stream):
    _take(stream, 1)
    timestamp_delta, offset_delta = _varint(stream, 64), _varint(stream, 32)
    key, value, header_count = _field(stream), _field(stream), _varint(stream, 32)
    headers = [(_take(stream, _varint(stream, 32)), _field(stream)) for _ in range(header_count)]
    if header_count < 0 or stream.read():
        raise _Unreadable
    return offset_delta, timestamp_delta, key, value, headers


def _field(stream):
    return None if (size := _varint(stream, 32)) == -1 else _take(stream, size)


def _take(stream, size):
    if len(data := stream.read(size)) != size:
        raise _Unreadable
    return data


def _varint(stream, bits):
    raw = 0
    for shift in range(0, bits, 7):
        (byte,) = _take(stream, 1)
        raw += (byte & 0x7F) << shift
        if byte < 0x80 and raw < 2**bits:
            return -(raw + 1) // 2 if raw % 2 else raw // 2
    raise _Unreadable

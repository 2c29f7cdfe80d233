"""Small random damage to valid bytes, which reaches deeper into a parser than random bytes do."""

from hypothesis import strategies as st

_INSERTS = st.binary(max_size=3) | st.sampled_from([b"\0", b"\xff" * 4, b"\x7f\xff\xff\xff", b"\xff" * 9 + b"\x01"])


@st.composite
def mutated(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(0, 3))):
        position, insert = draw(st.integers(0, len(data))), draw(_INSERTS)
        data[position : position + draw(st.sampled_from([len(insert), len(insert), 0, 1, len(data)]))] = insert
    return bytes(data)

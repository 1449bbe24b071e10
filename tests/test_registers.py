import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brinell.connectors.modbus import registers
from brinell.core.sensors import Channel

TYPES = st.sampled_from(["int16", "uint16", "int32", "uint32", "float32", "float64"])


@pytest.mark.parametrize(
    ("wire", "kind", "order", "value"),
    [
        ("429b077a", "float32", "ABCD", 77.5146),
        ("077a429b", "float32", "CDAB", 77.5146),
        ("9b427a07", "float32", "BADC", 77.5146),
        ("7a079b42", "float32", "DCBA", 77.5146),
        ("fffe", "int16", "ABCD", -2),
        ("fffe", "uint16", "CDAB", 65_534),
        ("00010002", "uint32", "CDAB", 131_073),
        ("2d18544421fb4009", "float64", "CDAB", np.pi),
    ],
)
def test_known_encodings(wire, kind, order, value):
    words = np.frombuffer(bytes.fromhex(wire), ">u2").astype(np.uint16)
    decoded = registers.decode(words, kind, order)
    assert decoded.tolist() == pytest.approx([value])
    np.testing.assert_array_equal(registers.encode(decoded, kind, order), words)


@given(
    st.lists(
        st.tuples(st.sampled_from(["holding", "input"]), st.integers(0, 300), TYPES), max_size=200
    )
)
def test_reads_cover_each_field_whole_and_nothing_else(fields):
    channels = [Channel(table=table, address=at, type=kind) for table, at, kind in fields]
    wanted = [{(c.table, c.address + i) for i in range(c.width)} for c in channels]
    reads = [
        {(r.table, r.address + i) for i in range(r.count)} for r in registers.plan_values(channels)
    ]
    assert all(len(read) <= 125 for read in reads)
    assert all(any(field <= read for read in reads) for field in wanted)
    assert set().union(*reads) == set().union(*wanted)


@given(TYPES, st.integers(0, 500), st.integers(0, 500))
def test_buffer_pages_split_no_sample(kind, first, count):
    channel = Channel(address=1000, type=kind)
    pages = registers.plan_buffer(channel, first, count)
    assert all(page.count <= 125 and page.count % channel.width == 0 for page in pages)
    covered = [page.address + i for page in pages for i in range(page.count)]
    assert covered == list(
        range(1000 + first * channel.width, 1000 + (first + count) * channel.width)
    )

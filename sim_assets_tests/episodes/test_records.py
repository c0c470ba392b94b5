import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from sim_assets.episodes import records
from sim_assets.episodes.records import DamagedRecord, decode_record, encode_record

seeded = settings(derandomize=True, database=None, deadline=None)
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(),
    st.text(),
    st.binary(),
    arrays.arrays(st.sampled_from(["<f4", "<i8", "|b1", "|u1", ">f8"]), arrays.array_shapes(min_dims=0, min_side=0)),
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(0, 9), inner),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("value", "packed"),
    [
        ({}, "80"),
        (np.array([True, False]), "c70b0193a37c62319102c4020100"),
        (np.zeros((0, 3), np.float32), "c70a0193a33c6634920003c400"),
        (np.array(3), "d80193a33c693890c4080300000000000000"),
        ((1, "x"), "d6029201a178"),
        (np.float32(0.5), "cb3fe0000000000000"),
    ],
)
def test_bytes_are_those_of_the_format(value, packed):
    record = encode_record(value)
    assert record[:2] == b"\x78\x01"
    assert zlib.decompress(record).hex() == packed


@seeded
@given(values)
def test_values_keep_their_types(value):
    assert repr(decode_record(encode_record(value))) == repr(value)


@seeded
@given(values, st.integers(0, 999), st.integers(0, 255))
def test_a_changed_byte_gives_a_value_or_the_one_error(value, position, byte):
    packed = bytearray(zlib.decompress(encode_record(value)))
    packed[position % len(packed)] = byte
    try:
        decode_record(zlib.compress(packed))
    except DamagedRecord as error:
        assert str(error)


def extension(code, items):
    return zlib.compress(msgpack.packb(msgpack.ExtType(code, msgpack.packb(items))))


@pytest.mark.parametrize(
    "data",
    [
        extension(3, []),
        extension(1, ["|O", [1], bytes(8)]),
        extension(1, ["<f4", [-1], bytes(4)]),
        extension(1, ["<f4", [1.0], bytes(4)]),
        extension(1, ["<f4", [2], bytes(4)]),
        encode_record({"a": 1})[:-2],
        encode_record({"a": 1}) + b"x",
    ],
)
def test_bad_records_are_refused(data):
    with pytest.raises(DamagedRecord):
        decode_record(data)


def test_a_record_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(DamagedRecord, match="limit"):
        decode_record(encode_record(bytes(5000)))


@pytest.mark.parametrize("value", [{1}, np.array([None]), type("Map", (dict,), {})()])
def test_what_the_format_cannot_hold_is_not_written(value):
    with pytest.raises(TypeError):
        encode_record(value)

"""Foreign types, stored as supported ones."""

import pickle
import struct
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import PurePosixPath

import attrs
import pyarrow as pa
import pytest

import rowcodec
from rowcodec import DecodeError, EncodeError, SchemaError
from tests.support.helpers import raises, record_class
from tests.support.values import exact


@attrs.define
class Host:
    address: IPv4Address
    gateway: IPv4Address | None
    peers: list[IPv4Address]
    mounts: dict[PurePosixPath, IPv4Address]
    share: Fraction


def fraction_of(pair):
    return Fraction(*pair)


BUILDER = (
    rowcodec.builder(Host)
    .convert(IPv4Address, rowcodec.UInt32, encode=int, decode=IPv4Address)
    .convert(PurePosixPath, str, encode=str, decode=PurePosixPath)
    .convert(Fraction, tuple[int, int], encode=Fraction.as_integer_ratio, decode=fraction_of)
)
CODEC = BUILDER.build()
ONE, TWO = IPv4Address("192.0.2.1"), IPv4Address("192.0.2.2")
HOST = Host(ONE, None, [TWO, ONE], {PurePosixPath("/data"): TWO}, Fraction(2, 3))


def converting(encode, decode):
    cls = record_class(x=list[complex | None])
    return rowcodec.builder(cls).convert(complex, float, encode=encode, decode=decode).build(), cls


def test_as_a_field_an_element_a_key_and_a_value():
    assert exact(CODEC.decode(CODEC.encode(HOST))) == exact(HOST)


def test_a_fixed_size_stored_type_is_inline():
    cls = record_class(address=IPv4Address)
    builder = rowcodec.builder(cls).convert(
        IPv4Address, rowcodec.UInt32, encode=int, decode=IPv4Address
    )
    assert builder.header("none").build().encode(cls(ONE)) == struct.pack("<I", int(ONE))


def test_arrow_sees_the_stored_type():
    rows = CODEC.encode_many([HOST])
    table = CODEC.decode_arrow(rows)
    assert table["address"].type == pa.uint32()
    assert table["mounts"].to_pylist() == [[("/data", int(TWO))]]
    assert CODEC.encode_arrow(table).equals(rows)
    assert rowcodec.builder(CODEC.schema).build().fingerprint == CODEC.fingerprint


def test_views_getters_and_updates_convert_too():
    data = bytearray(CODEC.encode(HOST))
    view = CODEC.view(data, writable=True)
    found = [view.address, view.peers[0], view.mounts[PurePosixPath("/data")], view.share]
    assert exact(found) == exact([ONE, TWO, TWO, Fraction(2, 3)])
    assert CODEC.getter("share")(data) == Fraction(2, 3)
    view.gateway, view.share = TWO, Fraction(1, 2)
    assert data == CODEC.encode(attrs.evolve(HOST, gateway=TWO, share=Fraction(1, 2)))


def test_converters_are_pickled_with_the_codec_and_belong_to_their_builder():
    assert pickle.loads(pickle.dumps(CODEC)).decode(CODEC.encode(HOST)) == HOST
    with raises(SchemaError, "address", "convert"):
        rowcodec.builder(Host).build()


def test_a_converter_never_sees_none_and_may_use_the_codec():
    def encode(number):
        return codec.decode(codec.encode(cls([number - 1]))).x[0].real + 1 if number else 0.0

    codec, cls = converting(encode, complex)
    assert codec.decode(codec.encode(cls([None, 3 + 0j]))).x == [None, 3 + 0j]


def test_an_exception_from_a_converter_is_the_cause():
    codec, cls = converting(lambda number: 1 / number.real - 1, lambda stored: 1 / stored)
    with raises(EncodeError, "$.x[1]") as caught:
        codec.encode(cls([1 + 0j, 0j]))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with raises(DecodeError, "$.x[1]") as caught:
        codec.decode(codec.encode(cls([2 + 0j, 1 + 0j])))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_what_a_converter_returns_is_checked():
    codec, cls = converting(str, complex)
    with raises(EncodeError, "$.x[0]"):
        codec.encode(cls([1j]))


def test_ctrl_c_in_a_converter_passes_through():
    def interrupt(stored):
        raise KeyboardInterrupt

    codec, cls = converting(abs, interrupt)
    with pytest.raises(KeyboardInterrupt):
        codec.decode(codec.encode(cls([1j])))


def test_a_converter_that_recurses_for_ever_is_an_error_and_not_a_crash():
    codec, cls = converting(lambda number: codec.encode(cls([number])), complex)
    with pytest.raises((RecursionError, EncodeError)):
        codec.encode(cls([1j]))


def test_keys_that_collide_once_converted_are_refused():
    builder = rowcodec.builder(dict[complex, int]).convert(
        complex, float, encode=abs, decode=complex
    )
    with pytest.raises(EncodeError):
        builder.build().encode({1j: 1, -1j: 2})

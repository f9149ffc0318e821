"""Taking Arrow's nested and encoded types apart, and putting them together again."""

from collections.abc import Sequence

import pyarrow as pa

_LIST_MAKERS = {
    pa.ListType: pa.list_,
    pa.LargeListType: pa.large_list,
    pa.ListViewType: pa.list_view,
    pa.LargeListViewType: pa.large_list_view,
}
_ENCODED = (pa.DictionaryType, pa.RunEndEncodedType)


def is_list(arrow: pa.DataType) -> bool:
    """Whether this is a list of any form. A map is not."""
    return type(arrow) in _LIST_MAKERS or isinstance(arrow, pa.FixedSizeListType)


def list_size(arrow: pa.DataType) -> int | None:
    return arrow.list_size if isinstance(arrow, pa.FixedSizeListType) else None


def value_type(arrow: pa.DataType) -> pa.DataType:
    """The type under any dictionary and run-end encoding."""
    while isinstance(arrow, _ENCODED):
        arrow = arrow.value_type
    return arrow


def plain_type(arrow: pa.DataType) -> pa.DataType:
    """The type under any encoding and any extension type but UUID."""
    arrow = value_type(arrow)
    while isinstance(arrow, pa.BaseExtensionType) and not isinstance(arrow, pa.UuidType):
        arrow = value_type(arrow.storage_type)
    return arrow


def child_fields(arrow: pa.DataType) -> list[pa.Field]:
    """A struct's fields, a list's element, or a map's key and value."""
    if isinstance(arrow, pa.StructType):
        return list(arrow)
    if isinstance(arrow, pa.MapType):
        return [arrow.key_field, arrow.item_field]
    return [arrow.value_field] if is_list(arrow) else []


def with_children(arrow: pa.DataType, children: Sequence[pa.Field]) -> pa.DataType:
    """The same nested type, in the same encoding, around other children."""
    if isinstance(arrow, pa.DictionaryType):
        values = with_children(arrow.value_type, children)
        return pa.dictionary(arrow.index_type, values, arrow.ordered)
    if isinstance(arrow, pa.RunEndEncodedType):
        return pa.run_end_encoded(arrow.run_end_type, with_children(arrow.value_type, children))
    if isinstance(arrow, pa.StructType):
        return pa.struct(children)
    if isinstance(arrow, pa.MapType):
        return pa.map_(*children, keys_sorted=arrow.keys_sorted)
    if isinstance(arrow, pa.FixedSizeListType):
        return pa.list_(children[0], arrow.list_size)
    return _LIST_MAKERS[type(arrow)](children[0])


def type_name(arrow: pa.DataType) -> str:
    """A type's name for a message, without its children, which may be very many."""
    arrow = plain_type(arrow)
    return type(arrow).__name__.removesuffix("Type") if arrow.num_fields else str(arrow)

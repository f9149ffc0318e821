"""The type tree of a Python annotation."""

import enum
import types
from collections import abc
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple, get_args

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.errors import SchemaError
from rowcodec.schema import fory as fory_types
from rowcodec.schema.annotations import Resolved, Scope, resolve
from rowcodec.schema.arrow_types import child_fields, is_list, list_size, plain_type, with_children
from rowcodec.schema.converters import Conversion, chained, reordered
from rowcodec.schema.fory import require_fory_types
from rowcodec.schema.from_arrow import field_from_arrow
from rowcodec.schema.hints import has_hints, nested_hint_error
from rowcodec.schema.limits import Limits, make_list, too_deep
from rowcodec.schema.primitives import Kind
from rowcodec.schema.python_scalars import (
    DEFAULT_TYPES,
    choice_class,
    choice_field,
    flag_field,
    scalar_field,
    wrong_arrow_type,
)
from rowcodec.schema.records import Member, Record, is_typed_dict, record_of
from rowcodec.schema.tree import Converter, Field, Scalar, Struct, Type, as_nullable
from rowcodec.schema.wording import shown

_LISTS: dict[type, type] = {
    **{cls: cls for cls in (list, tuple, set, frozenset)},
    **dict.fromkeys([abc.Sequence, abc.MutableSequence], list),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
}
_MAPS = (dict, abc.Mapping, abc.MutableMapping)


def root_from_annotation(
    source: Any, conversions: Sequence[Conversion] = (), fory: bool = False
) -> Field:
    """The tree of a record class, `list[T]` or `dict[K, V]`."""
    try:
        root = _Walker(conversions, fory).field(source, Scope(), _Place("", "$", 0))
    except RecursionError:  # From typing's own handling of a very deep annotation.
        raise too_deep("$") from None
    except UnicodeEncodeError as error:
        raise SchemaError(f"$: UTF-8 cannot hold the name {error.object!r}; rename it") from None
    if isinstance(root.type, Scalar) or root.nullable:
        raise SchemaError(
            f"$: expected a record class, list[T], dict[K, V] or an Arrow schema, "
            f"got {shown(source)}; make it a field of a record"
        )
    if fory:
        require_fory_types(root)
    return root


class _Place(NamedTuple):
    """Where a field is, and what the types around it ask of it."""

    name: str
    path: str
    depth: int
    hashed: bool = False
    """Whether its decoded value is hashed, as all or part of a set element or a dict key."""
    declared: pa.DataType | pa.Field | None = None
    """The Arrow type that an `Annotated` picked for it."""
    nullable: bool = False

    def child(self, name: str, step: str, hashed: bool, declared: pa.Field | None) -> "_Place":
        return _Place(name, self.path + step, self.depth + 1, hashed, declared)

    def arrow(self, default: pa.DataType | None = None) -> pa.Field:
        declared = default if self.declared is None else self.declared
        if isinstance(declared, pa.Field):
            nullable = self.nullable or pa.types.is_null(declared.type)
            return pa.field(self.name, declared.type, nullable, declared.metadata)
        return pa.field(self.name, declared, self.nullable or pa.types.is_null(declared))


class _Walker:
    def __init__(self, conversions: Sequence[Conversion], fory: bool) -> None:
        self._conversions = conversions[::-1]  # The last one given for a class wins.
        self._fory = fory
        self._defaults = DEFAULT_TYPES | ({Decimal: fory_types.DECIMAL} if fory else {})
        self._limits = Limits()
        self._open: list[object] = []
        """The records and conversions that are being expanded."""
        self._records: dict[type, Record | None] = {}

    def field(self, annotation: Any, scope: Scope, place: _Place) -> Field:
        return self._resolved(resolve(annotation, scope, place.path, self._conversion), place)

    def _conversion(self, annotation: Any) -> Conversion | None:
        for conversion in self._conversions:
            if conversion.cls == annotation:
                return conversion
        return None

    def _resolved(self, found: Resolved, place: _Place) -> Field:
        if found.nullable or found.arrow is not None:
            declared = found.arrow if place.declared is None else place.declared
            place = _Place(*place[:4], declared, place.nullable or found.nullable)
        cls = found.origin
        if conversion := self._conversion(found.annotation) or self._conversion(cls):
            return self._converted(conversion, place)
        if cls is Literal:
            return self._choice(found.arguments, place)
        if not isinstance(cls, type):
            raise _unsupported(found.annotation, place.path)
        if cls in self._defaults:
            return scalar_field(cls, place.arrow(self._defaults[cls]), place.path)[0]
        if issubclass(cls, enum.Flag):
            return flag_field(cls, place.arrow(pa.int64()), place.path)
        if issubclass(cls, enum.Enum):
            return self._choice(list(cls), place)
        return self._container(cls, found, place)

    def _choice(self, values: Sequence[Any], place: _Place) -> Field:
        present = [value for value in values if value is not None]
        if len(present) < len(values):
            if not present:
                return self.field(types.NoneType, Scope(), place)
            place = place._replace(nullable=True)
        arrow = place.arrow(self._defaults[choice_class(present, place.path)])
        return choice_field(present, arrow, place.path, self._fory)

    def _converted(self, conversion: Conversion, place: _Place) -> Field:
        name = _name_of(conversion.cls)
        if conversion in self._open:
            raise SchemaError(
                f"{place.path}: the conversion of {name} leads back to {name}; "
                "store it as another type, or as an Arrow type"
            )
        if isinstance(conversion.cls, type):
            _require_hashable(conversion.cls, place)
        self._open.append(conversion)
        required = place._replace(hashed=False, nullable=False)
        if isinstance(conversion.stored_as, pa.DataType):
            arrow = required.arrow(conversion.stored_as)
            stored = field_from_arrow(arrow, place.path, place.depth, self._limits)
        else:
            stored = self.field(conversion.stored_as, Scope(conversion.cls), required)
        self._open.pop()
        if stored.nullable:
            raise SchemaError(
                f"{place.path}: {name} is stored as a nullable type, but conversions never see "
                f"None; store it as a required type, and declare the field as `{name} | None`"
            )
        return Field(
            place.name,
            stored.type,
            place.nullable,
            stored.arrow.with_nullable(place.nullable),
            chained(conversion, stored.converter),
        )

    def _container(self, cls: type, found: Resolved, place: _Place) -> Field:
        arguments = found.arguments
        if cls is np.ndarray:
            return self._ndarray(found, place)
        if cls is tuple and _is_fixed_tuple(found.annotation):
            members = [Member(f"f{i}", item, found.scope) for i, item in enumerate(arguments)]
            return self._struct(Record(tuple, members), cls, place)
        if cls in _LISTS:
            return self._list(_LISTS[cls], found, place)
        if cls in _MAPS:
            return self._map(found, place)
        if arguments or cls not in self._records:
            record = record_of(found.scope.enter(cls, arguments), place.path)
            if not arguments:
                self._records[cls] = record
        else:
            record = self._records[cls]
        if record is None:
            raise _unsupported(cls, place.path)
        # Box[Box[int]] is finite. A generic class that does recur meets the limit on depth.
        if not arguments and cls in self._open:
            raise SchemaError(
                f"{place.path}: {cls.__name__} contains itself, and recursive types cannot be "
                "stored; keep the nodes in a list and refer to them by index"
            )
        self._open.append(cls)
        field = self._struct(record, cls, place)
        self._open.pop()
        return field

    def _child(self, found: Resolved, index: int, place: _Place) -> Field:
        """An element, key or value. A bare `list` or `dict` takes them from its Arrow type."""
        if index < len(found.arguments):
            return self.field(found.arguments[index], found.scope, place)
        if isinstance(place.declared, pa.Field):
            field = field_from_arrow(place.declared, place.path, place.depth, self._limits)
            if not isinstance(field.type, Scalar):
                _require_hashable(field.type.cls, place)
            return field
        raise SchemaError(f"{place.path}: the type is not given; write list[T] or dict[K, V]")

    def _boxed(self, field: Field) -> Field:
        """To Fory, everything but Java's primitives is nullable."""
        return as_nullable(field) if self._fory and not _is_bool_or_number(field) else field

    def _list(self, cls: type, found: Resolved, place: _Place) -> Field:
        self._limits.enter(place.path, place.depth)
        _require_hashable(cls, place)
        form = _declared_form(place)
        if form is not None and not is_list(form):
            raise wrong_arrow_type(cls.__name__, form, place.path)
        declared = None if form is None else form.value_field
        hashed = place.hashed or cls in (set, frozenset)
        element = self._boxed(self._child(found, 0, place.child("item", "[]", hashed, declared)))
        shape = make_list(element, list_size(form), cls, place.path)
        return _nested(shape, [element], pa.list_(element.arrow), place)

    def _ndarray(self, found: Resolved, place: _Place) -> Field:
        self._limits.enter(place.path, place.depth)
        _require_hashable(np.ndarray, place)
        form, item = _declared_form(place), _array_item(found, place.path)
        if form is not None and not (is_list(form) and item in (None, form.value_type)):
            raise wrong_arrow_type(f"an array of {item or 'numbers'}", form, place.path)
        if form is not None or item is not None:
            inner = place.child("item", "[]", False, None if form is None else form.value_field)
            element = field_from_arrow(inner.arrow(item), inner.path, inner.depth, self._limits)
            if _is_bool_or_number(element) and element.converter is None:
                shape = make_list(element, list_size(form), np.ndarray, place.path)
                return _nested(shape, [element], pa.list_(element.arrow), place)
        raise SchemaError(
            f"{place.path}: expected an array of one bool, integer or float type; write "
            "NDArray[np.float32] or Annotated[np.ndarray, pa.list_(pa.float32(), 768)]"
        )

    def _map(self, found: Resolved, place: _Place) -> Field:
        self._limits.enter(place.path, place.depth)
        _require_hashable(dict, place)
        form = _declared_form(place)
        if form is not None and not isinstance(form, pa.MapType):
            raise wrong_arrow_type("dict", form, place.path)
        keys, values = (None, None) if form is None else child_fields(form)
        key = self._child(found, 0, place.child("key", "[key]", True, keys))
        value = self._child(found, 1, place.child("value", "[]", False, values))
        value = as_nullable(value) if self._fory else value
        shape = self._limits.make_map(key, value, dict, place.path)
        return _nested(shape, [key, value], pa.map_(key.arrow, value.arrow), place)

    def _struct(self, record: Record, cls: type, place: _Place) -> Field:
        members = record.members
        self._limits.enter(place.path, place.depth, len(members))
        _require_hashable(record.cls, place)
        declared = _declared_members(members, cls, place)
        if self._fory and cls is not tuple:
            members = sorted(members, key=lambda member: member.name)
        may_lack_keys = is_typed_dict(cls)
        fields = []
        for member in members:
            name = member.name
            inner = place.child(
                name, f".{name}", place.hashed and member.hashed, declared.get(name)
            )
            found = resolve(member.annotation, member.scope, inner.path, self._conversion)
            field = self._resolved(found, inner)
            if may_lack_keys and not field.nullable and _may_be_absent(cls, name, found):
                field = attrs.evolve(as_nullable(field), null_is_absent=True)
            if member.default is not None:
                field = attrs.evolve(field, default=member.default)
            fields.append(self._boxed(field))
        shape, converter = Struct(tuple(fields), record.cls, record.finish), None
        if issubclass(cls, tuple) and members != record.members:
            shape, converter = Struct(shape.fields, tuple), reordered(cls, [f.name for f in fields])
        return _nested(shape, fields, pa.struct([f.arrow for f in fields]), place, converter)


def _nested(
    shape: Type,
    children: list[Field],
    default: pa.DataType,
    place: _Place,
    converter: Converter | None = None,
) -> Field:
    """The field of a struct, list or map, in the Arrow form that was declared for it, if any."""
    arrow = place.arrow(default)
    if place.declared is not None:
        if has_hints(arrow):
            raise nested_hint_error(place.path)
        form = plain_type(arrow.type)
        arrow = arrow.with_type(with_children(form, [child.arrow for child in children]))
    return Field(place.name, shape, place.nullable, arrow, converter)


def _declared_form(place: _Place) -> pa.DataType | None:
    return None if place.declared is None else plain_type(place.arrow().type)


def _declared_members(members: list[Member], cls: type, place: _Place) -> dict[str, pa.Field]:
    form = _declared_form(place)
    if form is None:
        return {}
    if not isinstance(form, pa.StructType):
        raise wrong_arrow_type(cls.__name__, form, place.path)
    if cls is tuple and len(members) == form.num_fields == len(set(form.names)):
        for member, name in zip(members, form.names, strict=True):
            member.name = name
    names = [member.name for member in members]
    if form.names != names:
        raise SchemaError(
            f"{place.path}: expected an Arrow struct with the fields {shown(names)}, "
            f"got {shown(form.names)}; give the same names in the same order"
        )
    return dict(zip(names, form, strict=True))


def _is_fixed_tuple(annotation: Any) -> bool:
    arguments = getattr(annotation, "__args__", None)
    return arguments is not None and not (len(arguments) == 2 and arguments[1] is Ellipsis)


def _array_item(found: Resolved, path: str) -> pa.DataType | None:
    """The element type of `ndarray[shape, dtype[item]]`, if it names one."""
    if len(found.arguments) != 2:
        return None
    dtype = resolve(found.arguments[1], found.scope, path)
    if not get_args(dtype.annotation):
        return None
    try:
        item = resolve(dtype.arguments[0], dtype.scope, path).annotation
    except SchemaError:  # A bare NDArray, which may yet have an Arrow type.
        return None
    if item not in np.sctypeDict.values():
        return None
    try:
        return pa.from_numpy_dtype(np.dtype(item))
    except pa.ArrowException:
        raise _unsupported(item, f"{path}[]") from None


def _is_bool_or_number(field: Field) -> bool:
    kinds = Kind.BOOL, Kind.INT, Kind.FLOAT
    return isinstance(field.type, Scalar) and field.type.primitive.kind in kinds


def _may_be_absent(cls: Any, name: str, found: Resolved) -> bool:
    # __optional_keys__ cannot see into string annotations.
    if "Required" in found.qualifiers:
        return False
    return "NotRequired" in found.qualifiers or name in cls.__optional_keys__


def _require_hashable(cls: type, place: _Place) -> None:
    if place.hashed and cls.__hash__ is None:
        raise SchemaError(
            f"{place.path}: a {cls.__name__} cannot be hashed, so it cannot be part of a set "
            "element or a dict key; use a tuple, a frozenset or a frozen class"
        )


def _name_of(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else shown(annotation)


def _unsupported(annotation: Any, path: str) -> SchemaError:
    name = _name_of(annotation)
    return SchemaError(
        f"{path}: {name} is not a supported type; declare a supported one, or store it as one "
        f"with builder.convert({name}, stored_as, encode=..., decode=...)"
    )

"""The fields of attrs classes, dataclasses, NamedTuples and TypedDicts."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Generic

import attrs

from rowcodec.errors import SchemaError
from rowcodec.schema.annotations import Scope, base_scopes, own_annotations
from rowcodec.schema.finish import finisher
from rowcodec.schema.tree import Default

_IMMUTABLE_TYPE = 1 << 8
_HEAP_TYPE = 1 << 9


@attrs.define
class Member:
    name: str
    annotation: Any
    scope: Scope
    default: Default | None = None
    hashed: bool = True
    """Whether hashing the record is sure to hash this member."""


@attrs.frozen
class Record:
    cls: type
    members: list[Member]
    finish: Callable[[Any], object] | None = None


def is_typed_dict(cls: type) -> bool:
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def record_of(scope: Scope, path: str) -> Record | None:
    """The record that `scope.owner` is, if it is one."""
    cls = scope.owner
    if is_typed_dict(cls):
        return _typed_dict(scope)
    for base in cls.__mro__:
        if "__attrs_attrs__" in vars(base):
            _require_plain_class(cls, path)
            return _attrs_class(scope, path)
        if "__dataclass_fields__" in vars(base):
            _require_plain_class(cls, path)
            return _dataclass(scope, path)
        if "_field_defaults" in vars(base) and issubclass(base, tuple):
            return _named_tuple(scope, base, path)
    return None


def _typed_dict(scope: Scope) -> Record:
    # A TypedDict repeats its bases' annotations, so a key belongs to the last class that has it.
    members: dict[str, Member] = {}
    for cls, inner in base_scopes(scope).items():
        if is_typed_dict(cls):
            for name, annotation in own_annotations(cls).items():
                if name not in members or members[name].annotation == annotation:
                    members[name] = Member(name, annotation, inner)
    return Record(dict, list(members.values()))


def _named_tuple(scope: Scope, base: Any, path: str) -> Record:
    inner = base_scopes(scope).get(base, scope)
    declared = {name: (annotation, inner) for name, annotation in own_annotations(base).items()}
    members = [_member(name, declared, path) for name in base._fields]
    for member in members:
        if member.name in base._field_defaults:
            member.default = _constant(base._field_defaults[member.name])
    return Record(scope.owner, members)


def _attrs_class(scope: Scope, path: str) -> Record:
    cls = scope.owner
    declared = _declarations(scope, "__attrs_attrs__")
    hashed = _hashed_names(cls)
    members = []
    for field in cls.__attrs_attrs__:
        if field.name not in declared and field.type is not None:
            declared[field.name] = field.type, scope
        member = _member(field.name, declared, path)
        member.default = _attrs_default(field)
        member.hashed = field.name in hashed and field.eq_key is None
        members.append(member)
    return Record(cls, members, finisher(cls, "__attrs_post_init__", ()))


def _dataclass(scope: Scope, path: str) -> Record:
    cls = scope.owner
    declared = _declarations(scope, "__dataclass_fields__")
    hashed = _hashed_names(cls)
    members = []
    for field in dataclasses.fields(cls):
        member = _member(field.name, declared, path)
        if field.default_factory is not dataclasses.MISSING:
            member.default = Default(field.default_factory)
        elif field.default is not dataclasses.MISSING and not isinstance(field.default, property):
            member.default = _constant(field.default)
        member.hashed = field.name in hashed
        members.append(member)
    return Record(cls, members, finisher(cls, "__post_init__", _init_var_defaults(cls, path)))


def _init_var_defaults(cls: Any, path: str) -> tuple[Any, ...]:
    # dataclasses has no public way to list them.
    fields = cls.__dataclass_fields__.values()
    variables = [field for field in fields if field._field_type.name == "_FIELD_INITVAR"]
    for variable in variables:
        if variable.default is dataclasses.MISSING:
            raise SchemaError(
                f"{path}.{variable.name}: a required InitVar is not stored, so the record "
                "could not be rebuilt; give it a default, or make it a field"
            )
    return tuple(variable.default for variable in variables)


def _require_plain_class(cls: type, path: str) -> None:
    for base in cls.__mro__:
        is_native = base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE
        if is_native and base not in (object, Generic):
            raise SchemaError(
                f"{path}: {cls.__name__} derives from {base.__name__}, whose state is not among "
                "its fields; drop that base, or use convert(...)"
            )
    if inspect.isabstract(cls):
        raise SchemaError(f"{path}: {cls.__name__} is abstract; declare a concrete class")


def _declarations(scope: Scope, marker: str) -> dict[str, tuple[Any, Scope]]:
    """Each annotation of the record classes in the MRO, with the scope in which it was written."""
    scopes = base_scopes(scope)
    declared = {}
    for base in reversed(scope.owner.__mro__):
        if marker in vars(base):
            inner = scopes.get(base) or Scope(base)
            own = vars(base).get("__attrs_attrs__", ())
            annotations = {f.name: f.type for f in own if f.type is not None and not f.inherited}
            for name, annotation in (annotations | own_annotations(base)).items():
                declared[name] = annotation, inner
    return declared


def _member(name: str, declared: dict[str, tuple[Any, Scope]], path: str) -> Member:
    if name not in declared:
        raise SchemaError(f"{path}.{name}: the field has no type; annotate it")
    return Member(name, *declared[name])


def _hashed_names(cls: type) -> frozenset[str]:
    """The attributes that a generated `__hash__` reads. A hand-written one may do anything."""
    code = getattr(cls.__hash__, "__code__", None)
    return frozenset(code.co_names if code and code.co_filename.startswith("<") else ())


def _constant(value: object) -> Default:
    return Default(lambda: value)


def _attrs_default(field: Any) -> Default | None:
    if field.default is attrs.NOTHING:
        return None
    if isinstance(field.default, attrs.Factory):  # type: ignore[arg-type]
        plain = Default(field.default.factory, field.default.takes_self)
    else:
        plain = _constant(field.default)
    if field.converter is None:
        return plain
    # An attrs.Converter wraps the function and says what else it wants.
    wrapped = hasattr(field.converter, "takes_field")
    convert = field.converter.converter if wrapped else field.converter
    takes_self = wrapped and field.converter.takes_self
    trailing = (field,) if wrapped and field.converter.takes_field else ()

    def make(*record: object) -> object:
        value = plain.make(*record) if plain.takes_record else plain.make()
        return convert(value, *(record if takes_self else ()), *trailing)

    return Default(make, plain.takes_record or takes_self)

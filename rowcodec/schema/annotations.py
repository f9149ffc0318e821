"""What an annotation stands for, once strings, aliases, type variables and qualifiers are gone."""

from __future__ import annotations

import builtins
import inspect
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ForwardRef, NewType, TypeVar, Union, get_args, get_origin

import attrs
import pyarrow as pa

from rowcodec.errors import SchemaError
from rowcodec.schema.hints import HintedType, has_hints_inside

_MOST_STEPS = 256
_ARROW_MARKS = pa.DataType, pa.Field, HintedType
# By name, since typing_extensions has its own copies of these.
_QUALIFIERS = frozenset({"Final", "Required", "NotRequired", "ReadOnly"})


@attrs.frozen(eq=False)
class Scope:
    """Where an annotation was written: it gives strings and type variables their meaning."""

    owner: Any = None
    """The class or type alias."""
    arguments: Mapping[Any, tuple[Any, Scope]] = attrs.field(factory=dict)
    _evaluated: dict[tuple[str, str], Any] = attrs.field(factory=dict, init=False)

    def enter(self, owner: Any, arguments: tuple[Any, ...]) -> Scope:
        """The scope inside a generic class or alias, given arguments that were written here."""
        parameters = getattr(owner, "__parameters__", ())
        return Scope(owner, {p: (a, self) for p, a in zip(parameters, arguments, strict=False)})

    def evaluate(self, reference: str | ForwardRef, path: str) -> Any:
        text = reference if isinstance(reference, str) else reference.__forward_arg__
        module = getattr(reference, "__forward_module__", None)
        key = text, module or getattr(self.owner, "__module__", "builtins")
        if key not in self._evaluated:
            try:
                self._evaluated[key] = eval(text, {}, self._names(key[1]))
            except Exception as error:
                raise SchemaError(
                    f"{path}: cannot resolve the annotation {text!r} ({error}); define or import "
                    "its names at the top level of the module, or write it without quotes"
                ) from error
        return self._evaluated[key]

    def _names(self, module: str) -> ChainMap[str, Any]:
        inside = vars(self.owner) if isinstance(self.owner, type) else {}
        # A field's default or slot must not hide a type, as in `date: date = None`.
        return ChainMap(
            {p.__name__: p for p in getattr(self.owner, "__type_params__", ())},
            {name: value for name, value in inside.items() if isinstance(value, type)},
            getattr(sys.modules.get(module), "__dict__", {}),
            vars(builtins),
            dict(inside),
            {getattr(self.owner, "__name__", ""): self.owner},
        )


@attrs.define
class Resolved:
    """An annotation with its wrappers taken off, and what they said."""

    annotation: Any
    scope: Scope
    nullable: bool = False
    arrow: pa.DataType | pa.Field | None = None
    qualifiers: tuple[str, ...] = ()

    @property
    def origin(self) -> Any:
        """`list` for `list[int]`, and for `list` too."""
        return get_origin(self.annotation) or self.annotation

    @property
    def arguments(self) -> tuple[Any, ...]:
        return get_args(self.annotation)


def resolve(
    annotation: Any, scope: Scope, path: str, keep: Callable[[Any], object] = lambda _: False
) -> Resolved:
    """Unwrap an annotation until it names a type, or until `keep` accepts it."""
    found = Resolved(annotation, scope)
    for _ in range(_MOST_STEPS):
        if type(found.annotation) is type or keep(found.annotation) or not _unwrap(found, path):
            return found
    raise SchemaError(f"{path}: the annotation refers to itself; recursive types cannot be stored")


def _declared(mark: Any, path: str) -> pa.DataType | pa.Field:
    if isinstance(mark, HintedType):
        return mark.field
    if isinstance(mark, pa.Field) or has_hints_inside(mark):
        raise SchemaError(
            f"{path}: Annotated cannot tell apart Arrow fields that differ only in their hints; "
            "give a type, or rowcodec.hint(type, ...) for one with hints"
        )
    return mark


def _unwrap(found: Resolved, path: str) -> bool:
    """Take one wrapper off, if there is one."""
    annotation, origin, arguments = found.annotation, found.origin, found.arguments
    if origin is Annotated and arguments:
        declared = [_declared(item, path) for item in arguments if isinstance(item, _ARROW_MARKS)]
        if declared and found.arrow is None:
            found.arrow = declared[-1]
        found.annotation = arguments[0]
    elif arguments and (origin is Union or origin is types.UnionType):
        found.annotation = _only_alternative(found, path)
    elif isinstance(annotation, str | ForwardRef):
        found.annotation = found.scope.evaluate(annotation, path)
    elif isinstance(annotation, TypeVar):
        found.annotation, found.scope = _argument_for(annotation, found.scope, path)
    elif isinstance(annotation, NewType):
        found.annotation, found.scope = annotation.__supertype__, Scope(annotation)
    elif type(origin).__name__ == "TypeAliasType":
        found.scope = found.scope.enter(origin, arguments)
        try:
            found.annotation = origin.__value__
        except NameError as error:
            raise SchemaError(f"{path}: cannot resolve {origin} ({error}); define it") from error
    elif arguments and getattr(origin, "_name", None) in _QUALIFIERS:
        found.qualifiers += (origin._name,)
        found.annotation = arguments[0]
    elif annotation is typing.LiteralString:
        found.annotation = str
    elif annotation is None:
        found.annotation = types.NoneType
    else:
        return False
    return True


def _only_alternative(found: Resolved, path: str) -> Any:
    """The `X` of `X | None`. A union of literals is one literal."""
    others = [item for item in found.arguments if item is not types.NoneType]
    found.nullable |= len(others) < len(found.arguments)
    if len(others) == 1:
        return others[0]
    parts = [resolve(item, found.scope, path) for item in others]
    if all(part.origin is typing.Literal for part in parts):
        found.nullable |= any(part.nullable for part in parts)
        return typing.Literal[tuple(value for part in parts for value in part.arguments)]
    raise SchemaError(
        f"{path}: expected one type or `X | None`, got the union {found.annotation}; "
        "use a record with an optional field for each case"
    )


def _argument_for(variable: TypeVar, scope: Scope, path: str) -> tuple[Any, Scope]:
    if variable in scope.arguments:
        return scope.arguments[variable]
    if getattr(variable, "has_default", bool)():
        return variable.__default__, scope  # type: ignore[attr-defined]
    raise SchemaError(f"{path}: the type variable {variable} has no value; write it as Class[int]")


def own_annotations(cls: type) -> dict[str, Any]:
    """The annotations in a class's own body, with undefined names left as references."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def base_scopes(scope: Scope) -> dict[type, Scope]:
    """The scope of a class and of each of its bases, the class first."""
    scopes = {scope.owner: scope}
    for base in vars(scope.owner).get("__orig_bases__", scope.owner.__bases__):
        origin = get_origin(base) or base
        if isinstance(origin, type):
            for cls, inherited in base_scopes(scope.enter(origin, get_args(base))).items():
                if cls not in scopes or not scopes[cls].arguments:
                    scopes[cls] = inherited
    return scopes

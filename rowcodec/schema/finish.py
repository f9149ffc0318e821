"""Giving a decoded instance the undeclared attributes that its post-init hook derives.

The stored fields have been through the hook once already. So the hook runs, and whatever it does to
them is undone. If it did change one (`self.price *= 100`), what it derived is wrong, and it runs
again on a stand-in whose fields keep their stored values.
"""

import copy
import dis
import inspect
import types
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from rowcodec.errors import Refusal
from rowcodec.schema.snapshot import Snapshot, field_names

_HASH_CACHE = "_attrs_cached_hash"
_NOT_INHERITED = frozenset({"__dict__", "__weakref__", "__slots__", "__del__", "__new__"})
_REACH_SELF = frozenset({"super", "locals", "vars", "eval", "exec"})
# A loop that waits for a field to change would never end on the stand-in.
_MOST_WRITES = 1_000_000
_MOST_COPIES = 1_000


def finisher(cls: type, hook: str, arguments: tuple[Any, ...]) -> Callable[[Any], None] | None:
    """What to call on an instance of `cls` once its fields are filled, if anything."""
    code = getattr(cls.__hash__, "__code__", None)
    caches_hash = code is not None and _HASH_CACHE in code.co_names
    if hasattr(cls, hook) and not _touches_only(
        inspect.getattr_static(cls, hook), field_names(cls)
    ):
        derive = _Deriver(cls, hook, arguments, caches_hash)
        if cls.__dictoffset__ or derive.spare_slots:
            return derive
    return _clear_hash if caches_hash else None


def _touches_only(hook: object, fields: list[str]) -> bool:
    """Whether a hook uses `self` just to get and set these fields, and so can derive nothing."""
    if not isinstance(hook, types.FunctionType) or not hook.__code__.co_argcount:
        return False
    code = hook.__code__
    own = code.co_varnames[0]
    if own in code.co_cellvars or not _REACH_SELF.isdisjoint(code.co_names):
        return False
    for step, following in pairwise(dis.get_instructions(code)):
        # One instruction can name two variables; the last is the one that an attribute is of.
        *others, last = (
            step.argval if isinstance(step.argval, tuple) and step.argval else [step.argval]
        )
        if "FAST" in step.opname and own in (*others, last):
            is_field = (
                following.opname in ("LOAD_ATTR", "STORE_ATTR") and following.argval in fields
            )
            if own in others or not is_field:
                return False
    return True


def _clear_hash(instance: object) -> None:
    object.__setattr__(instance, _HASH_CACHE, None)


class _Deriver:
    def __init__(self, cls: type, hook: str, arguments: tuple[Any, ...], caches_hash: bool) -> None:
        self._cls = cls
        self._hook = hook
        self._arguments = arguments
        self._caches_hash = caches_hash
        self._names = field_names(cls)
        self._declared = {*self._names, _HASH_CACHE}
        self._stand_in_class: type | None = None
        self.spare_slots = [
            name
            for name, value in _class_attributes(cls).items()
            if isinstance(value, types.MemberDescriptorType) and name not in self._declared
        ]

    def __call__(self, instance: Any) -> None:
        snapshots = {name: Snapshot(instance, name) for name in self._names}
        error = self._run(instance)
        if [name for name, snapshot in snapshots.items() if snapshot.restore()] and (
            error or self._derived_names(instance)
        ):
            error = self._run_on_stand_in(instance, snapshots)
        if self._caches_hash:
            _clear_hash(instance)
        # A hook that only validates has no say over a record that was stored.
        if error and (lost := [n for n in self._assigned_names() if not hasattr(instance, n)]):
            raise self._refusal(f"raised {error!r} before it set {lost[0]!r}") from error

    def _run(self, target: Any) -> Exception | None:
        if self._caches_hash:
            _clear_hash(target)
        try:
            getattr(target, self._hook)(*self._arguments)
        except Exception as error:
            return error.with_traceback(None)
        return None

    def _run_on_stand_in(self, instance: Any, snapshots: dict[str, Snapshot]) -> Exception | None:
        if self._stand_in_class is None:
            self._stand_in_class = _stand_in_class(self._cls)
        stand_in: Any = object.__new__(self._stand_in_class)
        object.__setattr__(stand_in, "_rowcodec_fields", _Pinned(snapshots))
        try:
            error = self._run(stand_in)
        except _Endless:
            raise self._refusal("changes its stored fields too often to be replayed") from None
        for snapshot in snapshots.values():
            snapshot.restore()
        for name, value in vars(stand_in).items():
            if name not in self._declared:
                object.__setattr__(instance, name, _rebound(value, stand_in, instance))
        # Whatever the hook gave `self` to, such as a closure, now reaches the real instance.
        object.__setattr__(stand_in, "_rowcodec_fields", _Forwarded(instance))
        if hasattr(instance, "__dict__"):
            object.__setattr__(stand_in, "__dict__", vars(instance))
        return error

    def _derived_names(self, instance: object) -> list[str]:
        names = [*getattr(instance, "__dict__", ()), *self.spare_slots]
        return [name for name in names if name not in self._declared]

    def _assigned_names(self) -> Iterator[str]:
        """The attributes that the hook's own code, or that of a base's hook, assigns."""
        for base in self._cls.__mro__:
            if code := getattr(vars(base).get(self._hook), "__code__", None):
                steps = dis.get_instructions(code)
                yield from (step.argval for step in steps if step.opname == "STORE_ATTR")
                if "__setattr__" in code.co_names:
                    yield from (
                        c for c in code.co_consts if isinstance(c, str) and c.isidentifier()
                    )

    def _refusal(self, problem: str) -> Refusal:
        return Refusal(
            f"{self._cls.__name__}.{self._hook} {problem}; declare what it derives as fields "
            "with init=False, so that they are stored"
        )


class _Endless(BaseException):
    """Stops a hook on the stand-in, past any `except Exception` of its own."""


class _Pinned:
    """The fields of a stand-in, which no assignment or mutation changes."""

    def __init__(self, snapshots: dict[str, Snapshot]) -> None:
        self._snapshots = snapshots
        self._writes = self._copies = 0

    def read(self, name: str) -> object:
        snapshot = self._snapshots[name]
        if not snapshot.was_mutated:
            return snapshot.value
        self._copies += 1
        if self._copies > _MOST_COPIES:
            raise _Endless
        return copy.deepcopy(snapshot.value)

    def write(self, name: str, value: object) -> None:
        self._writes += 1
        if self._writes > _MOST_WRITES:
            raise _Endless


class _Forwarded:
    """The fields of a stand-in whose work is done."""

    def __init__(self, instance: object) -> None:
        self.read = partial(getattr, instance)
        self.write = partial(object.__setattr__, instance)


def _rebound(value: object, stand_in: object, instance: object) -> object:
    if isinstance(value, types.MethodType) and value.__self__ is stand_in:
        return types.MethodType(value.__func__, instance)
    return instance if value is stand_in else value


def _class_attributes(cls: type) -> dict[str, Any]:
    return {name: value for base in cls.__mro__[-2::-1] for name, value in vars(base).items()}


def _stand_in_class(cls: type) -> type:
    """A look-alike of `cls`. A subclass would be seen by its metaclass and `__subclasses__`."""
    namespace = {
        "__slots__": ("_rowcodec_fields", "__dict__", "__weakref__"),
        "__class__": property(lambda self: cls),  # For isinstance() and super().
    }
    stand_in = type(cls.__name__, (), namespace)
    for name, value in _class_attributes(cls).items():
        if name not in _NOT_INHERITED and not isinstance(value, types.MemberDescriptorType):
            setattr(stand_in, name, value)
    for name in field_names(cls):
        setattr(stand_in, name, _field_property(name))
    return stand_in


def _field_property(name: str) -> property:
    return property(
        lambda self: self._rowcodec_fields.read(name),
        lambda self, value: self._rowcodec_fields.write(name, value),
    )

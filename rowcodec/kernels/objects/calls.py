"""Calling Python from a kernel, and owning what comes back."""

from rowcodec.jit.flow import call, call_library, checked
from rowcodec.jit.pyobjects import Object, call_python, new_reference, release, release_if_any
from rowcodec.jit.values import Address, Int
from rowcodec.kernels.context import Context, Reason, Site
from rowcodec.kernels.plan import Action, Step

_ANY_STEP = Step(Action.MISSING, None)


def site_at(context: Address, node: Int) -> Site:
    """The site of a function that serves every step."""
    return Site.enter(context, _ANY_STEP, node)


def made(site: Site, result: Object) -> Object:
    """Fail if the C API call that gave `result` raised."""
    site.require(result != 0, Reason.RAISED)
    return result


def hold(context: Context, owned: Object) -> Object:
    """Keep an object alive until the next one is held, or the kernel returns."""
    previous = context.held
    context.held = owned
    release_if_any(previous)
    return owned


def apply(site: Site, function: Object, value: Object) -> Object:
    """`function(value)`, held. `value` is borrowed."""
    return checked(call(_apply, _apply, site.context.address, site.node, function, value))


def _apply(context: Address, node: Int, function: Object, value: Object) -> Object:
    site = site_at(context, node)
    result = call_python(function, new_reference(value))
    release(value)
    return hold(site.context, made(site, result))


def transform(site: Site, function: Object, value: Object) -> Object:
    """`function(value)`, owned. `value` is owned, and used up."""
    result = call_python(function, value)
    call_library("Py_DecRef", value)
    return made(site, result)

"""The table of cases. A name starts with its group, as in `objects/encode/lineitem`."""

from benchmarks.cases import access, bulk, cli, files, memory, objects, start

_MODULES = (objects, access, bulk, files, cli, memory, start)
CASES = {case.name: case for module in _MODULES for case in module.cases()}

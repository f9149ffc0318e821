"""The table of cases. A name starts with its group, as in `objects/encode/lineitem`."""

from benchmarks.cases import access, bulk, objects, start

CASES = {case.name: case for module in (objects, access, bulk, start) for case in module.cases()}

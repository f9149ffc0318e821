"""rowcodec beside its peers: one table of cases, run by `python -m benchmarks` and by asv."""

import os

# Polars sizes its pool once, at import. The cases give rowcodec the same number of threads.
os.environ.setdefault("POLARS_MAX_THREADS", "1")
os.environ.setdefault("LANCE_LOG", "error")
# New processes are timed with cached bytecode, as an installed package has.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

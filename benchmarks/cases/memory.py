"""Peak memory. Each job runs in a new process, where no earlier one has left memory to reuse."""

import json
import threading
from collections.abc import Callable, Iterator
from functools import partial

import psutil
import pyarrow as pa

import rowcodec
from benchmarks import data
from benchmarks.measure import Case, Sides, Size, in_new_process

Job = Callable[[], object]


def encode(rows: int) -> tuple[Job, int]:
    """Each job comes with the bytes of the input that it holds."""
    table = data.repeated("lineitem", rows)
    codec = rowcodec.builder(table.schema).build()
    return partial(codec.encode_arrow, table), table.nbytes


def decode(rows: int) -> tuple[Job, int]:
    table = data.table("lineitem")
    codec = rowcodec.builder(table.schema).build()
    chunks = codec.encode_arrow(table).chunks * (rows // len(table) + 1)
    encoded = pa.chunked_array(chunks).slice(0, rows)
    return partial(codec.decode_arrow, encoded), encoded.nbytes


def write_and_scan(rows: int) -> tuple[Job, int]:
    table = data.repeated("lineitem", rows)

    def job() -> None:
        path = data.scratch("stream.rows")
        rowcodec.write(path, table.to_reader(65_536))
        with rowcodec.open(path) as file:
            assert sum(map(len, file.scan())) == rows
        path.unlink()

    return job, 0


JOBS = {job.__name__: job for job in (encode, decode, write_and_scan)}


def _heap() -> int:
    """Resident memory, less the mapped files where the system tells them apart."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def print_usage(name: str, rows: int) -> None:
    """Print the bytes of a job's input, of its output, and by which the heap grew at most."""
    job, input_size = JOBS[name](rows)
    JOBS[name](1)[0]()  # Compile first.
    pa.default_memory_pool().release_unused()
    samples, done = [_heap()], threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            samples.append(_heap())

    threading.Thread(target=watch, daemon=True).start()
    output = job()
    done.set()
    growth = max(*samples, _heap()) - samples[0]
    print(json.dumps([input_size, getattr(output, "nbytes", 0), max(growth, 1)]))


def _usage(name: str, rows: int) -> list[int]:
    call = f"print_usage({name!r}, {data.scaled(rows)})"
    return json.loads(in_new_process(f"from {__name__} import print_usage; {call}"))


def against_input_and_output(name: str, rows: int) -> Sides:
    input_size, output_size, growth = _usage(name, rows)
    return Size(input_size + growth), {"input plus output": Size(input_size + output_size)}


def ten_times_the_rows() -> Sides:
    few, many = (Size(_usage("write_and_scan", rows)[2]) for rows in (1_000_000, 10_000_000))
    return many, {"a tenth of the rows": few}


def cases() -> Iterator[Case]:
    for name in ("encode", "decode"):
        for millions in (1, 10):
            prepare = partial(against_input_and_output, name, millions * 1_000_000)
            yield Case(f"memory/{name}_arrow/{millions}M-rows", prepare, 1 / 1.5, baseline=True)
    yield Case("memory/write-and-scan/10M-rows", ten_times_the_rows, aim=1, baseline=True)

"""The writer's consumer: a thread behind a bounded queue that hashes bytes and writes them."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from rowcodec.files.checksums import hash_blocks
from rowcodec.files.format import BLOCK_SIZE, CHECKSUM, Bytes

_QUEUE_LENGTH = 4


class Sink:
    def __init__(self, write: Callable[[memoryview], object]) -> None:
        self.size = 0
        """The bytes that were put so far."""
        self._write = write
        self._hashes = bytearray()
        self._unfinished_block = b""
        self._joined: Bytes = np.empty(0, np.uint8)
        self._error: BaseException | None = None
        self._abandoned = False
        # Unlike a Queue, a SimpleQueue may be used by a finalizer.
        self._queue: queue.SimpleQueue[Sequence[memoryview] | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_QUEUE_LENGTH)
        self._thread = threading.Thread(target=self._consume, name="rowcodec-sink", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise the error that the consumer met, if any."""
        if self._error is not None:
            raise self._error

    def put(self, pieces: Sequence[memoryview]) -> None:
        """Queue bytes, waiting while the queue is full."""
        self._room.acquire()
        try:
            self.check()
            self.size += sum(map(len, pieces))
            self._queue.put(pieces)
        except BaseException as error:
            # After an interrupt here, `size` may not match what was queued.
            self._error = error
            self._room.release()
            raise

    def finish(self) -> int:
        """Write what is queued and then the checksums. Return the file's identity."""
        self._queue.put(None)
        self._thread.join()
        self.check()
        self._emit(np.frombuffer(self._unfinished_block, np.uint8))
        identity = xxh3_64_intdigest(self._hashes)
        self._write((np.frombuffer(self._hashes, CHECKSUM) ^ np.uint64(identity)).data.cast("B"))
        return identity

    def abandon(self) -> None:
        self._abandoned = True
        self._queue.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _consume(self) -> None:
        # After an error the queue is still emptied, so the producer never waits for ever.
        while (pieces := self._queue.get()) is not None:
            try:
                if self._error is None and not self._abandoned:
                    self._write_blocks(pieces)
            except BaseException as error:
                self._error = error
            self._room.release()

    def _write_blocks(self, pieces: Sequence[memoryview]) -> None:
        """Write the whole blocks in one go, which the page cache takes faster than many pieces."""
        size = len(self._unfinished_block) + sum(map(len, pieces))
        if len(self._joined) < size:
            self._joined = np.frombuffer(pa.allocate_buffer(size + size // 4), np.uint8)
        joined = self._joined[:size]
        np.concatenate([memoryview(self._unfinished_block), *pieces], out=joined)
        end = size - size % BLOCK_SIZE
        self._unfinished_block = joined[end:].tobytes()
        self._emit(joined[:end])

    def _emit(self, blocks: Bytes) -> None:
        self._hashes += hash_blocks(blocks).tobytes()
        self._write(blocks.data)

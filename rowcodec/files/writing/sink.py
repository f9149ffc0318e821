"""The writer's consumer: a thread behind a bounded queue that hashes bytes and writes them."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable

import numpy as np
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
        self._unfinished_block = bytearray()
        self._error: BaseException | None = None
        self._abandoned = False
        # Unlike a Queue, a SimpleQueue may be used by a finalizer.
        self._queue: queue.SimpleQueue[Bytes | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_QUEUE_LENGTH)
        self._thread = threading.Thread(target=self._consume, name="rowcodec-sink", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise the error that the consumer met, if any."""
        if self._error is not None:
            raise self._error

    def put(self, data: bytes | bytearray | Bytes) -> None:
        """Queue bytes, waiting while the queue is full."""
        self._room.acquire()
        try:
            self.check()
            self.size += len(data)
            self._queue.put(np.frombuffer(data, np.uint8))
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
        self._hash_unfinished_block()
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
        while (data := self._queue.get()) is not None:
            try:
                if self._error is None and not self._abandoned:
                    self._write_hashed(data)
            except BaseException as error:
                self._error = error
            self._room.release()

    def _write_hashed(self, data: Bytes) -> None:
        missing = -len(self._unfinished_block) % BLOCK_SIZE
        self._unfinished_block += data[:missing].data
        if len(data) >= missing:
            self._hash_unfinished_block()
            end = len(data) - (len(data) - missing) % BLOCK_SIZE
            self._hashes += hash_blocks(data[missing:end]).data
            self._unfinished_block += data[end:].data
        self._write(data.data)

    def _hash_unfinished_block(self) -> None:
        block, self._unfinished_block = self._unfinished_block, bytearray()
        self._hashes += hash_blocks(np.frombuffer(block, np.uint8)).data

"""Hash the files that a scan reads, and verify their gzip checksums, while the scan runs."""

import hashlib
import io
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, cast

from chartground.files.tables.text import BLOCK_BYTES, explaining_read_errors, is_gzip, unpacked


class Fingerprints:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(max_workers=4)
        self._closed = threading.Event()
        self._hashes: dict[Path, Future[str]] = {}

    def start(self, path: Path) -> None:
        if path not in self._hashes:
            self._hashes[path] = self._pool.submit(self._read_through, path)

    def wait(self, path: Path) -> str:
        """The file's SHA-256. Raises InputError if it is a damaged archive."""
        self.start(path)
        return self._hashes[path].result()

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def _read_through(self, path: Path) -> str:
        with explaining_read_errors(path), path.open("rb") as file:
            hashing = _HashingReader(file)
            # DuckDB notices a gzip that is cut short, but never compares its checksum.
            content = unpacked(cast(IO[bytes], hashing)) if is_gzip(path) else hashing
            while content.read(BLOCK_BYTES) and not self._closed.is_set():
                pass
            return hashing.digest.hexdigest()


class _HashingReader(io.RawIOBase):
    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.digest = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = self._file.readinto(buffer)
        self.digest.update(memoryview(buffer)[:size])
        return size

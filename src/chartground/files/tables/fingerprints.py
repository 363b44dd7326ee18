"""Hash the files that a scan reads, and verify their gzip checksums, while the scan runs."""

import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from chartground.files.tables.text import explaining_read_errors, is_gzip, open_bytes

# Large, since each block has to wait for the interpreter's lock.
_BLOCK_BYTES = 8 << 20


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
        return self._hashes[path].result()

    def wait_for_all(self) -> dict[Path, str]:
        return {path: self.wait(path) for path in sorted(self._hashes)}

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def _read_through(self, path: Path) -> str:
        digest = hashlib.sha256()
        with explaining_read_errors(path), path.open("rb") as file:
            for block in self._blocks(file):
                digest.update(block)
        if is_gzip(path):
            # DuckDB notices a gzip that is cut short, but never compares its checksum.
            with open_bytes(path) as content:
                for _ in self._blocks(content):
                    pass
        return digest.hexdigest()

    def _blocks(self, file: IO[bytes]) -> Iterator[bytes]:
        while not self._closed.is_set() and (block := file.read(_BLOCK_BYTES)):
            yield block

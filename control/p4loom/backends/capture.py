"""Records what each host sends and receives, as pcap files."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from p4loom.files import file_name
from p4loom.testbed import Testbed

# Nanosecond timestamps, version 2.4, no snap length to speak of, Ethernet.
_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 1)
_RECORD = struct.Struct("<IIII")
_FLUSH_BYTES = 1 << 18


class _Capture:
    """Opens its file only to add a batch, since hosts can outnumber file descriptors."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pending = bytearray(_FILE_HEADER)
        path.write_bytes(b"")

    def record(self, frame: bytes, now_ns: int) -> None:
        self._pending += _RECORD.pack(*divmod(now_ns, 10**9), len(frame), len(frame)) + frame
        if len(self._pending) > _FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        with self._path.open("ab") as file:
            file.write(self._pending)
        self._pending.clear()


@contextmanager
def capturing(testbed: Testbed, hosts: Iterable[str], folder: Path) -> Iterator[None]:
    """Write HOST.pcap in `folder`. Times are nominal, from the start of the run."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for host in hosts:
            capture = _Capture(folder / f"{file_name(host)}.pcap")
            stack.callback(capture.flush)
            testbed.tap(host, capture.record)
        yield

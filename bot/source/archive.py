"""Reads a tarball in one pass, in bounded memory. Nothing is written to disk."""

from __future__ import annotations

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, Protocol, cast

from bot.source.selection import (
    ENVIRONMENT_MARKERS,
    KIB,
    MIB,
    SKIPPED_FOLDERS,
    Allowance,
    Exclusions,
    SourceError,
    describe_size,
    kind_of,
)

_HEADER_BYTES = 64 * KIB  # tarfile holds a member's long name and extended headers in memory whole
_LONGEST_NAME = 4096


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _TooManyBytes(Exception):
    pass


class _Download(io.RawIOBase):
    """Lets a buffer sit on any object with `read`, and tells its failures from the archive's."""

    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        self._head = b""
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def starts_with(self, magic: bytes) -> bool:
        while len(self._head) < len(magic) and (more := self._fetch(len(magic) - len(self._head))):
            self._head += more
        return self._head == magic

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data, self._head = self._head or self._fetch(len(buffer)), b""
        buffer[: len(data)] = data
        return len(data)

    def _fetch(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            self.failure = error
            raise


class _Meter:
    """The unpacked bytes as a file that only seeks forward, with caps on the total and on what is held."""

    def __init__(self, stream: Readable, limit: int) -> None:
        self._stream = stream
        self._limit = limit
        self._position = 0
        self.credit = _HEADER_BYTES
        self.last_read = b""

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        self.credit -= size
        if size < 0 or self.credit < 0:
            raise tarfile.ReadError("a member's header is too long")
        self.last_read = self._take(size)
        return self.last_read

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a member has an impossible size")
        if position > self._limit:
            raise _TooManyBytes
        while position > self._position and self._take(min(MIB, position - self._position)):
            pass

    def drain(self) -> None:
        """gzip verifies its checksum only at the very end."""
        while self._take(MIB):
            pass

    def _take(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._position += len(data)
        if self._position > self._limit:
            raise _TooManyBytes
        return data


def read_archive(stream: Readable, excluded: Exclusions, allowance: Allowance) -> dict[str, bytes]:
    """The kept files of a plain or gzipped tar. A failure of `stream` itself passes through unchanged."""
    download = _Download(stream)
    collector = _Collector(excluded, allowance)
    try:
        compressed = download.starts_with(b"\x1f\x8b")
        buffered = io.BufferedReader(download, 256 * KIB)
        if not buffered.peek(1):
            raise SourceError("The archive is empty: it has no bytes.")
        meter = _Meter(gzip.GzipFile(fileobj=buffered) if compressed else buffered, allowance.limits.archive_bytes)
        for member in _members(meter, allowance):
            collector.add(member, meter)
    except _TooManyBytes:
        limit = describe_size(allowance.limits.archive_bytes)
        allowance.note(f"The repository is larger than {limit}; the rest was not read.")
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, IndexError, RecursionError) as error:
        if download.failure is not None:
            raise download.failure from None
        cause = "it ends early" if isinstance(error, EOFError) else str(error)
        raise SourceError(f"The archive is corrupt or not a tar file: {cause}.") from error
    return collector.finish()


def _members(meter: _Meter, allowance: Allowance) -> Iterator[tarfile.TarInfo]:
    with tarfile.TarFile(fileobj=cast(IO[bytes], meter), encoding="utf-8") as archive:
        count = 0
        while (member := archive.next()) is not None:
            count += 1
            if not allowance.admits_member(count):
                return
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
            if len(archive.pax_headers) > 100:
                raise tarfile.ReadError("too many global headers")
            yield member
            meter.credit = _HEADER_BYTES
    # tarfile takes a damaged or missing header for the end of the archive.
    if meter.last_read != bytes(tarfile.BLOCKSIZE):
        raise EOFError if len(meter.last_read) < tarfile.BLOCKSIZE else tarfile.ReadError("a header is damaged")
    meter.drain()


class _Collector:
    def __init__(self, excluded: Exclusions, allowance: Allowance) -> None:
        self._excluded = excluded
        self._allowance = allowance
        self._files: dict[str, bytes] = {}
        self._environments: set[str] = set()
        self._root: str | None = None  # "top/" while all members lie in that one folder, "" once they do not

    def add(self, member: tarfile.TarInfo, meter: _Meter) -> None:
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        if not parts or parts[-1].startswith("._") or not _stays_inside(member.name):
            return
        top = parts[0] + "/" if len(parts) > 1 or member.isdir() else ""
        self._root = top if self._root in (None, top) else ""
        if not SKIPPED_FOLDERS.isdisjoint(parts[:-1]):
            return
        for index, part in enumerate(parts):
            if part in ENVIRONMENT_MARKERS and len(self._environments) < 1000:
                self._environments.add("/".join(parts[:index]) + "/")
        name = "/".join(parts)
        path = name.removeprefix(self._root)
        kind = kind_of(parts[-1])
        if kind is None or path in self._excluded:
            return
        twin = self._files.get(member.linkname.removeprefix("./")) if member.islnk() else None
        if twin is None and (not member.isreg() or member.issparse()):
            return
        size = member.size if twin is None else len(twin)
        if self._allowance.admits_depth(path.count("/")) and self._allowance.admits_file(name, kind, size):
            meter.credit = size
            content = meter.read(size) if twin is None else twin
            if len(content) < size:
                raise EOFError
            self._files[name] = content

    def finish(self) -> dict[str, bytes]:
        root = self._root or ""
        environments = tuple(self._environments - {root})
        oversized = self._allowance.oversized
        self._allowance.oversized = {name.removeprefix(root): reason for name, reason in oversized.items()}
        files = {
            name.removeprefix(root): data for name, data in self._files.items() if not name.startswith(environments)
        }
        return {path: data for path, data in files.items() if path not in self._excluded}


def _stays_inside(name: str) -> bool:
    """Also as Windows would read the name, since patches carry it to other machines."""
    parts = name.replace("\\", "/").split("/")
    return parts[0] != "" and ".." not in parts and name[1:2] != ":" and "\0" not in name and len(name) <= _LONGEST_NAME

"""Streams a tarball to disk. PyGithub would hold all of it in memory."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import requests

from bot.github.api import TIMEOUT_SECONDS
from bot.github.errors import ArchiveTooLarge, GitHubError, RateLimited, Transient, classify

MAX_DOWNLOAD_SECONDS = 600
_CHUNK_BYTES = 256 * 1024


@contextmanager
def download(link: str, max_bytes: int, *, allow_http: bool) -> Iterator[Path]:
    if not link.startswith(("https://", "http://") if allow_http else "https://"):
        raise GitHubError("GitHub's link to the archive is not HTTPS")
    with tempfile.TemporaryDirectory(prefix="inplace-doctor-") as folder:
        path = Path(folder, "source.tar.gz")
        with path.open("wb") as file:
            try:
                _copy(link, file, max_bytes)
            except requests.RequestException as error:
                # The original's text quotes the signed link.
                raise Transient(f"the archive's download broke off ({type(error).__name__})") from None
        yield path


def _copy(link: str, file: BinaryIO, max_bytes: int) -> None:
    deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
    # The link is signed, so it gets no Authorization header, not even one from ~/.netrc.
    with requests.get(link, stream=True, timeout=4 * TIMEOUT_SECONDS, auth=lambda request: request) as reply:
        if reply.status_code != 200:
            error = classify(reply.status_code, reply.headers, None)
            # Any other refusal means an expired link, and the next attempt gets a new one.
            raise error if isinstance(error, RateLimited) else Transient(f"the archive answered {reply.status_code}")
        for chunk in reply.iter_content(_CHUNK_BYTES):
            if file.tell() + len(chunk) > max_bytes:
                raise ArchiveTooLarge(f"the repository's archive is over the limit of {max_bytes / 1024**2:,.0f} MB")
            if time.monotonic() > deadline:
                raise ArchiveTooLarge(f"the repository's archive took over {MAX_DOWNLOAD_SECONDS} s to download")
            file.write(chunk)

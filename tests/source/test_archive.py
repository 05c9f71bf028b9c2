import gzip
import io
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.source import Limits, SourceError, SourceTree


def tar(members):
    """A member's value is its content, or its type and link target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", pax_headers={"comment": "commit"}) as archive:
        for name, value in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(value, bytes):
                info.size = len(value)
                archive.addfile(info, io.BytesIO(value))
            else:
                info.type, info.linkname = value
                archive.addfile(info)
    return buffer.getvalue()


def read(data, exclude=(), **limits):
    return SourceTree.from_tarball(io.BytesIO(data), exclude, limits=Limits(**limits))


def contents(tree):
    return {path: tree.read(path) for path in tree.paths}


REPO = tar({"r": (tarfile.DIRTYPE, ""), "r/a.py": b"a = 1\r\n", "r/data.bin": b"x" * 5000, "r/pkg/模型.py": b"b = 2"})
FILES = {"a.py": b"a = 1\r\n", "pkg/模型.py": b"b = 2"}


class Trickle:
    """A download that cannot seek, gives one byte at a time, and may fail at its end."""

    def __init__(self, data, failure=None):
        self.stream, self.failure = io.BytesIO(data), failure

    def read(self, size):
        if not (data := self.stream.read(1)) and self.failure:
            raise self.failure
        return data


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_stream_is_read_and_its_root_stripped(pack):
    tree = SourceTree.from_tarball(Trickle(pack(REPO)))
    assert (contents(tree), tree.limits) == (FILES, ())


def test_without_a_common_root_nothing_is_stripped():
    assert read(tar({"./pkg/a.py": b"", "./b.py": b""})).paths == ("b.py", "pkg/a.py")


def test_exclusions_and_environments():
    names = ["r/a.py", "r/old/b.py", "r/e/bin/c.py", "r/e/pyvenv.cfg", "r/.git/d.py"]
    assert read(tar(dict.fromkeys(names, b"")), ["/old"]).paths == ("a.py",)


def test_members_never_leave_the_tree():
    members = {
        "r/a.py": b"a",
        **dict.fromkeys(["r/../b.py", "/r/c.py", "r/..\\d.py", "C:/e.py"], b""),
        "r/soft.py": (tarfile.SYMTYPE, "../outside.py"),
        "r/hard.py": (tarfile.LNKTYPE, "../outside.py"),
        "r/twin.py": (tarfile.LNKTYPE, "r/a.py"),
        "r/pipe.py": (tarfile.FIFOTYPE, ""),
    }
    assert contents(read(tar(members))) == {"a.py": b"a", "twin.py": b"a"}


def test_data_does_not_crowd_out_code():
    members = {f"r/data/{n}.json": b"{}" for n in range(20)} | {"r/w.pth": bytes(3_000_000), "r/z.py": b""}
    tree = read(gzip.compress(tar(members)), files_per_kind=5)
    assert "z.py" in tree
    assert tree.limits == ("Only the first 5 JSON files were read.",)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"archive_bytes": 4096}, "larger than 4 KiB"),
        ({"members": 2}, "more than 2 entries"),
        ({"depth": 0}, "nested more than 0 deep"),
        ({"python_total_bytes": 8}, "first 8 bytes of Python files"),
    ],
)
def test_past_a_limit_the_tree_is_partial_and_says_so(limit, words):
    tree = read(gzip.compress(REPO), **limit)
    assert tree.paths == ("a.py",)
    assert words in tree.limits[0]


def test_an_oversized_file_is_named():
    assert read(REPO, python_file_bytes=6).unreadable == (("a.py", "larger than 6 bytes"),)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not Found</html>" * 50, "not a tar file"),
        (gzip.compress(REPO)[:-30], "ends early"),
        (gzip.compress(REPO)[:-8] + bytes(8), "CRC check failed"),
        (REPO[:2560], "ends early"),
        (REPO[:2560] + b"x" * 512 + REPO[3072:], "header is damaged"),
        (tar({"r/a.py": b"", "r/" + "n" * 100_000: b""}), "header is too long"),
    ],
    ids=range(7),
)
def test_a_corrupt_archive_names_the_cause(data, cause):
    with pytest.raises(SourceError, match=cause):
        read(data)


@pytest.mark.parametrize("failure", [ConnectionResetError(), EOFError()])
def test_a_failed_download_is_not_called_a_corrupt_archive(failure):
    with pytest.raises(type(failure)):
        SourceTree.from_tarball(Trickle(gzip.compress(REPO)[:100], failure))


def with_valid_checksums(data):
    for start in range(0, len(data), 512):
        if data[start + 257 : start + 262] == b"ustar":
            data[start + 148 : start + 156] = b" " * 8
            data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + 512])
    return data


FIELDS = st.sampled_from([0, 1, 2, 124, 125, 134, 156, 157, 345, 482]) | st.integers(0, 511)
DAMAGE = st.lists(st.tuples(st.integers(0, 19), FIELDS, st.sampled_from(b"\0\x80\xff-./179LKSxg")), max_size=6)


@settings(max_examples=500, deadline=None, derandomize=True)
@given(DAMAGE, st.integers(0, 2 * len(REPO)))
def test_damaged_headers_give_a_safe_tree_or_a_source_error(damage, length):
    data = bytearray(REPO)
    for block, offset, byte in damage:
        data[block * 512 + offset] = byte
    try:
        tree = read(bytes(with_valid_checksums(data)[:length]))
    except SourceError:
        return
    assert not any({"", ".", ".."} & set(path.split("/")) for path in tree.paths)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(0), st.integers(1, 255))
def test_a_damaged_download_is_never_misread(position, flip):
    data = bytearray(gzip.compress(REPO, mtime=0))
    data[position % len(data)] ^= flip
    try:
        tree = read(bytes(data))
    except SourceError:
        return
    assert contents(tree) == FILES

import os

import pytest

from bot.cli.apply import ApplyError, apply_changes
from bot.model.diagnosis import FileChange

CHANGES = [FileChange(name, b"old\r\n", b"new \xe9") for name in ("a.py", "b.py")]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "repo").mkdir()
    for change in CHANGES:
        (tmp_path / "repo" / change.path).write_bytes(change.before)
    return tmp_path / "repo"


def contents(root):
    return {path.name: path.read_bytes() for path in root.iterdir()}


def assert_refused(root, changes, cause):
    before = contents(root)
    with pytest.raises(ApplyError, match=f"{cause}.*Nothing was changed"):
        apply_changes(root, changes)
    assert contents(root) == before


def test_writes_exact_bytes_and_keeps_the_mode(root):
    (root / "a.py").chmod(0o751)
    apply_changes(root, CHANGES)
    assert contents(root) == {"a.py": b"new \xe9", "b.py": b"new \xe9"}
    assert (root / "a.py").stat().st_mode & 0o777 == 0o751


def test_one_edited_file_stops_all(root):
    (root / "b.py").write_text("edited")
    assert_refused(root, CHANGES, "b.py has changed")


def test_a_deleted_file(root):
    (root / "b.py").unlink()
    assert_refused(root, CHANGES, "b.py: No such file")


def test_a_read_only_file(root):
    (root / "b.py").chmod(0o444)
    assert_refused(root, CHANGES, "read-only")


def test_two_changes_to_one_file(root):
    assert_refused(root, [CHANGES[0]] * 2, "same file")


@pytest.mark.parametrize("path", ["link.py", "../outside.py"])
def test_nothing_outside_the_repository_is_written(root, path):
    outside = root.parent / "outside.py"
    outside.write_bytes(b"old")
    (root / "link.py").symlink_to(outside)
    assert_refused(root, [FileChange(path, b"old", b"new")], "outside the repository")
    assert outside.read_bytes() == b"old"


def test_a_failure_half_way_is_undone(root, monkeypatch):
    real = os.replace

    def fail_on_b(source, target):
        if target.name == "b.py":
            raise OSError(28, "No space left on device")
        real(source, target)

    monkeypatch.setattr(os, "replace", fail_on_b)
    assert_refused(root, CHANGES, "b.py: No space left")

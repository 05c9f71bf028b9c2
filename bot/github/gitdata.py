"""Git objects and branches. There is no call here that moves or deletes a branch."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from urllib.parse import quote

from bot.github.api import Api
from bot.github.errors import NotFound, Rejected
from bot.github.model import Commit, TreeEntry


def blob_sha(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


class GitData:
    def __init__(self, api: Api, repository_path: str) -> None:
        self._api = api
        self._path = f"{repository_path}/git"
        self._folders: dict[str, dict[str, TreeEntry]] = {}

    def branch(self, name: str) -> str | None:
        try:
            return str(self._api.get(f"{self._path}/ref/heads/{quote(name)}")["object"]["sha"])
        except NotFound:
            return None

    def commit(self, sha: str) -> Commit:
        data = self._api.get(f"{self._path}/commits/{sha}")
        return Commit(sha, data["tree"]["sha"], data["message"], data["author"]["name"], data["committer"]["name"])

    def entry(self, commit: Commit, path: str) -> TreeEntry | None:
        """Found folder by folder, because a recursive listing is cut short in a large repository."""
        entry: TreeEntry | None = TreeEntry("", "040000", commit.tree)
        for name in path.split("/"):
            if entry is None or entry.mode != "040000":
                return None
            entry = self._folder(entry.sha).get(name)
        return entry and TreeEntry(path, entry.mode, entry.sha)

    def blob(self, sha: str) -> bytes:
        return base64.b64decode(self._api.get(f"{self._path}/blobs/{sha}")["content"])

    def create_blob(self, content: bytes) -> str:
        encoded = {"content": base64.b64encode(content).decode(), "encoding": "base64"}
        return str(self._api.send("POST", f"{self._path}/blobs", encoded)["sha"])

    def create_tree(self, parent: Commit, entries: Sequence[TreeEntry]) -> str:
        listed = [{"path": entry.path, "mode": entry.mode, "type": "blob", "sha": entry.sha} for entry in entries]
        # Without base_tree, the commit would delete every other file.
        return str(self._api.send("POST", f"{self._path}/trees", {"base_tree": parent.tree, "tree": listed})["sha"])

    def create_commit(self, parent: Commit, tree: str, message: str) -> str:
        commit = {"message": message, "tree": tree, "parents": [parent.sha]}
        return str(self._api.send("POST", f"{self._path}/commits", commit)["sha"])

    def create_branch(self, name: str, sha: str) -> str:
        """The commit that the branch is at: another than `sha` if someone was first."""
        try:
            self._api.send("POST", f"{self._path}/refs", {"ref": f"refs/heads/{name}", "sha": sha})
        except Rejected:
            existing = self.branch(name)
            if existing is None:
                raise
            return existing
        return sha

    def _folder(self, sha: str) -> dict[str, TreeEntry]:
        if sha not in self._folders:
            items = self._api.get(f"{self._path}/trees/{sha}")["tree"]
            self._folders[sha] = {item["path"]: TreeEntry(item["path"], item["mode"], item["sha"]) for item in items}
        return self._folders[sha]

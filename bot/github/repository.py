"""One repository: its issues, comments and source."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from bot.github.api import Api
from bot.github.archive import download
from bot.github.errors import Gone, NotFound, Rejected
from bot.github.gitdata import GitData
from bot.github.labels import Labels
from bot.github.listing import Listing
from bot.github.model import MAX_ARCHIVE_BYTES, Access, Comment, Issue, User
from bot.github.pulls import Pulls

ACTIONS_LOGIN = "github-actions[bot]"
MAX_COMMENT_PAGES = 30  # GitHub closes a thread to new comments at 2,500
MAX_RECENT_COMMENT_PAGES = 5
MAX_TAG_PAGES = 3
_RENDERED_SUFFIXES = (".md", ".markdown", ".rst", ".ipynb")


class Repository:
    def __init__(
        self, api: Api, details: dict[str, Any], login: str = "", permissions: Mapping[str, str] | None = None
    ) -> None:
        self.id: int = details["id"]
        self.full_name: str = details["full_name"]
        self.html_url: str = details["html_url"]
        self.default_branch: str = details["default_branch"]
        self.is_archived = bool(details.get("archived"))
        self.login = login  # the author of what we write
        self._is_private = bool(details.get("private"))
        self._permissions = permissions
        self._api = api
        self._path = f"/repos/{self.full_name}"
        self.git = GitData(api, self._path)
        self.labels = Labels(api, self._path)
        self.listing = Listing(api, self._path)
        self.pulls = Pulls(api, self.full_name, enabled=details.get("has_pull_requests") is not False)

    def lacks(self, permission: str, level: Literal["read", "write"]) -> bool:
        """Whether a permission is known to be missing. A plain token's are unknown until a call is refused."""
        return self._permissions is not None and self._permissions.get(permission) not in (level, "write")

    def issue(self, number: int) -> Issue:
        data = self._api.get(f"{self._path}/issues/{number}")
        # PyGithub follows a transferred issue's redirect without a word.
        if data["number"] != number or not data["repository_url"].lower().endswith(self._path.lower()):
            # A rename during the job looks the same, so ask who has that name now.
            now = self._api.get(self._path)
            if data["number"] != number or data["repository_url"] != now["url"]:
                raise Gone("transferred")
        return Issue.from_json(data)

    def comments(self, number: int) -> list[Comment]:
        """Oldest first."""
        pages = self._api.pages(f"{self._path}/issues/{number}/comments", MAX_COMMENT_PAGES)
        return [Comment.from_json(data) for data in pages]

    def recent_comments(self) -> Iterator[Comment]:
        """From every issue, newest first."""
        path = f"{self._path}/issues/comments"
        return map(Comment.from_json, self._api.pages(path, MAX_RECENT_COMMENT_PAGES, sort="updated", direction="desc"))

    def create_comment(self, number: int, body: str) -> Comment:
        return Comment.from_json(self._api.publish("POST", f"{self._path}/issues/{number}/comments", {"body": body}))

    def edit_comment(self, comment_id: int, body: str) -> None:
        self._api.publish("PATCH", f"{self._path}/issues/comments/{comment_id}", {"body": body})

    def delete_comment(self, comment_id: int) -> None:
        with suppress(NotFound):
            self._api.publish("DELETE", f"{self._path}/issues/comments/{comment_id}")

    def react(self, comment_id: int, content: Literal["eyes", "+1", "confused"]) -> None:
        """GitHub keeps one reaction of a kind for each user, so this can be repeated."""
        with suppress(NotFound, Rejected):
            self._api.publish("POST", f"{self._path}/issues/comments/{comment_id}/reactions", {"content": content})

    def access(self, user: User) -> Access:
        """What the user may do here. `author_association` cannot tell, as it hides private members."""
        try:
            data = self._api.get(f"{self._path}/collaborators/{quote(user.login, safe='')}/permission")
        except NotFound:
            return "none"
        if data["permission"] in ("write", "admin"):
            return "write"
        # Everyone can read a public repository, and triage is reported as read.
        has_role = data["permission"] == "read" and (self._is_private or data.get("role_name") == "triage")
        return "collaborator" if has_role else "none"

    def head(self) -> str | None:
        """The default branch's commit; None in an empty repository."""
        try:
            return self.git.branch(self.default_branch)
        except Rejected as error:
            if error.status == 409:
                return None
            raise

    def tags(self) -> dict[str, str]:
        """Each tag's commit, in GitHub's order."""
        return {tag["name"]: tag["commit"]["sha"] for tag in self._api.pages(f"{self._path}/tags", MAX_TAG_PAGES)}

    def compare(self, base: str, head: str) -> tuple[str, list[str]]:
        """The merge base of two commits, and the first 300 files that `head` has added or changed since."""
        data = self._api.get(f"{self._path}/compare/{base}...{head}", per_page=1)
        files = [file["filename"] for file in data.get("files", ()) if file["status"] != "removed"]
        return data["merge_base_commit"]["sha"], files

    def read_file(self, path: str, commit: str) -> bytes | None:
        try:
            data = self._api.get(f"{self._path}/contents/{quote(path)}", ref=commit)
        except NotFound:
            return None
        if not isinstance(data, dict) or data["type"] != "file":
            return None
        # Over 1 MB, the reply comes without the content.
        return base64.b64decode(data["content"]) if data["encoding"] == "base64" else self.git.blob(data["sha"])

    @contextmanager
    def archive(self, commit: str, max_bytes: int = MAX_ARCHIVE_BYTES) -> Iterator[Path]:
        """The commit's tarball, in a temporary file that is removed on exit."""
        link = self._api.location(f"{self._path}/tarball/{commit}")
        with download(link, max_bytes, allow_http=self._api.url.startswith("http://")) as path:
            yield path

    def permalink(self, commit: str, path: str, line: int, end_line: int) -> str:
        plain = "?plain=1" if path.lower().endswith(_RENDERED_SUFFIXES) else ""
        lines = f"#L{line}" if end_line <= line else f"#L{line}-L{end_line}"
        return f"{self.html_url}/blob/{commit}/{quote(path, errors='surrogateescape')}{plain}{lines}"

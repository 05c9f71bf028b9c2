"""Pull requests. There is no call here that edits, reopens or merges one."""

from __future__ import annotations

from collections.abc import Sequence

from bot.github.api import Api
from bot.github.errors import Rejected
from bot.github.model import PullRequest


class Pulls:
    def __init__(self, api: Api, full_name: str, *, enabled: bool) -> None:
        self.enabled = enabled
        self._api = api
        self._owner = full_name.partition("/")[0]
        self._path = f"/repos/{full_name}"

    def find(self, branch: str) -> PullRequest | None:
        """The open pull request from this repository's branch, or else the newest closed one."""
        listed = self._api.get(f"{self._path}/pulls", head=f"{self._owner}:{branch}", state="all")
        found = [PullRequest.from_json(data) for data in listed if data["head"]["ref"] == branch]
        return max(found, key=lambda pull: (pull.state == "open", pull.number), default=None)

    def create(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        request = {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
        try:
            return PullRequest.from_json(self._api.publish("POST", f"{self._path}/pulls", request))
        except Rejected as error:
            # Some plans have no drafts, and there is no way to ask first.
            if draft and "draft pull requests are not supported" in str(error).lower():
                return self.create(branch, base, f"[Needs review] {title}", body, draft=False)
            existing = self.find(branch)  # another worker was first
            if existing is None:
                raise
            return existing

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        self._api.publish("POST", f"{self._path}/issues/{number}/labels", {"labels": list(labels)})

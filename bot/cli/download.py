"""Source from GitHub, at pinned commits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from bot.app.answering.config import CONFIG_PATH, ConfigError, parse_config
from bot.cli.output import notice
from bot.github import GitHubError
from bot.source import SourceError, SourceTree

if TYPE_CHECKING:
    from bot.github.repository import Repository
    from bot.render.markdown import Permalink


class Download:
    def __init__(self, repository: Repository, progress: Callable[[str], None]) -> None:
        self._repository = repository
        self._progress = progress
        self._commits: dict[str | None, str] = {}
        self._exclude: tuple[str, ...] = ()

    def tags(self) -> list[str]:
        try:
            tags = self._repository.tags()
        except GitHubError as error:
            raise SourceError(str(error)) from error
        self._commits.update(tags.items())
        return list(tags)

    def tree(self, tag: str | None) -> SourceTree:
        name = self._repository.full_name
        self._progress(f"Downloading {name} at {tag or self._repository.default_branch}")
        try:
            if tag is None and not self._pin_head():
                return SourceTree.from_files({})
            with self._repository.archive(self._commits[tag]) as path, path.open("rb") as archive:
                return SourceTree.from_tarball(archive, self._exclude)
        except GitHubError as error:
            raise SourceError(f"cannot download {name}: {error}") from error

    def permalink(self, tag: str | None) -> Permalink | None:
        return partial(self._repository.permalink, self._commits[tag]) if tag in self._commits else None

    def _pin_head(self) -> bool:
        """False in an empty repository."""
        head = self._repository.head()
        if head is None:
            return False
        self._commits[None] = head
        try:
            self._exclude = parse_config(self._repository.read_file(CONFIG_PATH, head) or b"").exclude
        except ConfigError as error:
            notice(f"warning: {error}")
            self._exclude = error.usable.exclude
        return True

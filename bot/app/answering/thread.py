"""An issue and its comments as they are now."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from bot.app.answering.commands import Command, read_command, without_aside
from bot.app.answering.events import holds_trace, may_hold_command
from bot.app.answering.marker import Marked, read_marked
from bot.github.model import Comment, Issue
from bot.model.kinds import Error
from bot.report import mentions_error

MAX_COMMAND_CHARACTERS = 4 * 65_536  # four comments of the greatest length


@dataclass(frozen=True)
class Thread:
    issue: Issue
    comments: list[Comment]
    login: str  # ours

    @cached_property
    def ours(self) -> list[tuple[int, Marked]]:
        """By comment ID, oldest first. There is more than one only after a race."""
        found = ((comment.id, read_marked(comment, self.login)) for comment in self.comments)
        return [(comment_id, marked) for comment_id, marked in found if marked]

    @cached_property
    def replies(self) -> list[Comment]:
        """What people wrote. With a personal token, our own comment is not a bot's."""
        ours = dict(self.ours)
        return [comment for comment in self.comments if not comment.author.is_bot and comment.id not in ours]

    @cached_property
    def commands(self) -> list[tuple[Comment, Command]]:
        """The newest ones, oldest first. Markdown is parsed outside the sandbox, so only so much of it."""
        found, room = [], MAX_COMMAND_CHARACTERS
        for reply in reversed(self.replies):
            if room > 0 and may_hold_command(reply.body):
                room -= len(reply.body)
                if command := read_command(reply.body):
                    found.append((reply, command))
        return found[::-1]

    @cached_property
    def opens_with_error(self) -> bool:
        return mentions_error(self.issue.body) or mentions_error(self.issue.title)

    @cached_property
    def error_replies(self) -> list[Comment]:
        return [reply for reply in self.replies if mentions_error(reply.body)]

    @property
    def has_error(self) -> bool:
        return self.opens_with_error or bool(self.error_replies)

    def mentions(self, errors: Collection[Error]) -> bool:
        texts = (self.issue.body, self.issue.title, *(reply.body for reply in self.error_replies))
        return any(mentions_error(text, errors) for text in texts)

    @property
    def posts(self) -> tuple[tuple[str, str], ...]:
        asked = {reply.id: without_aside(reply.body) for reply, command in self.commands if command.is_aside}
        replies = ((reply.author.login, asked.get(reply.id, reply.body)) for reply in self.replies)
        return ((self.issue.author.login, self.issue.body), *replies)

    @cached_property
    def evidence(self) -> list[Comment]:
        """The reporter's own logs and anyone's trace block, but not someone's "same here"."""
        first = [] if self.opens_with_error else self.error_replies[:1]
        reporters = {self.issue.author, *(reply.author for reply in first)}
        logs = {reply.id for reply in self.error_replies if reply.author in reporters}
        return [reply for reply in self.replies if reply.id in logs or holds_trace(reply.body)]

    def evidence_hash(self, repository_id: int) -> str:
        """The repository counts, because our comment moves with a transferred issue."""
        text = json.dumps([repository_id, self.issue.title, self.issue.body, [reply.body for reply in self.evidence]])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

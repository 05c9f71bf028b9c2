"""Who may give which command, and how often."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from bot.app.answering.commands import Command
from bot.app.answering.marker import Notice, State
from bot.app.answering.thread import Thread
from bot.github.model import Access, Comment, User

RUNS_PER_USER = 5
RUNS_PER_ISSUE = 15
WINDOW_SECONDS = 3600
_MAX_AGE_SECONDS = 7 * 24 * 3600  # as long as any GitHub redelivers
_MAX_PENDING = 50

Reaction = Literal["eyes", "+1", "confused"]


@dataclass
class Orders:
    """What the thread's new commands add up to."""

    state: State
    diagnose: bool = False
    fix: bool = False
    refusal: Notice | None = None
    reactions: list[tuple[int, Reaction]] = field(default_factory=list)  # by comment ID


def read_orders(
    thread: Thread, state: State, trigger: int | None, access: Callable[[User], Access], now: float
) -> Orders:
    """Goes through the commands in the order they were written, whichever one's event started this job.

    So events may come in any order, or not at all: a workflow's concurrency group drops queued runs.
    """
    pending = [
        (comment, command)
        for comment, command in thread.commands
        if comment.id > state.last_command
        and (comment.id == trigger or command is Command.OFF or now - comment.created_at < _MAX_AGE_SECONDS)
    ]
    overflow = [each for each in pending[:-_MAX_PENDING] if each[0].id == trigger]
    orders = Orders(state)
    for comment, command in overflow + pending[-_MAX_PENDING:]:
        if not _is_allowed(thread, orders.state, comment.author, command, access):
            _refuse(orders, comment, trigger, Notice.FIX_NEEDS_WRITE if command is Command.FIX else None)
        elif command is Command.OFF:
            outranks = orders.state.off == "collaborator" or access(comment.author) != "none"
            orders.state = replace(orders.state, off="collaborator" if outranks else "author", last_command=comment.id)
            orders.diagnose = orders.fix = False
            orders.reactions.append((comment.id, "+1"))
        else:
            _run(orders, comment, command, trigger, access)
    return orders


def _is_allowed(thread: Thread, state: State, user: User, command: Command, access: Callable[[User], Access]) -> bool:
    if user.id == 0:  # deleted accounts are all one user
        return False
    if command is Command.FIX:
        return access(user) == "write"
    if user.id == thread.issue.author.id and (command is Command.OFF or state.off != "collaborator"):
        return True
    if command is Command.DIAGNOSE and not state.off and any(r.author.id == user.id for r in thread.error_replies):
        return True
    return access(user) != "none"


def _run(
    orders: Orders, comment: Comment, command: Command, trigger: int | None, access: Callable[[User], Access]
) -> None:
    # Counted by when the comments were written, so that a late or repeated delivery is judged the same.
    user, now = comment.author, comment.created_at
    recent = [(user_id, time) for user_id, time in orders.state.runs if now - time < WINDOW_SECONDS]
    by_user = sum(user_id == user.id for user_id, _ in recent)
    # Others cannot use up a maintainer's turns.
    if by_user >= RUNS_PER_USER or (len(recent) >= RUNS_PER_ISSUE and access(user) != "write"):
        _refuse(orders, comment, trigger, Notice.TOO_OFTEN)
        return
    orders.state = replace(orders.state, off="", last_command=comment.id, runs=(*recent, (user.id, now)))
    orders.diagnose = True
    orders.fix |= command is Command.FIX
    orders.refusal = None
    orders.reactions.append((comment.id, "eyes"))


def _refuse(orders: Orders, comment: Comment, trigger: int | None, notice: Notice | None) -> None:
    """A refusal is not remembered, so only the comment's own event answers it."""
    if comment.id == trigger:
        orders.refusal = notice
        orders.reactions.append((comment.id, "confused"))

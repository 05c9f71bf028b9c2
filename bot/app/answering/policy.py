"""Who may give which command, and how often."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bot.app.answering.commands import Command, NamedLine, named_line, named_suspect
from bot.app.answering.marker import Blame, Notice, State, Withdrawal
from bot.app.answering.thread import Thread
from bot.github.model import Access, Comment, User

RUNS_PER_USER = 5
RUNS_PER_ISSUE = 15
WINDOW_SECONDS = 3600
MAX_WITHDRAWN = 12  # the marker has to fit beside the longest answer
_MAX_AGE_SECONDS = 7 * 24 * 3600  # as long as any GitHub redelivers
_MAX_PENDING = 50
_NOT_ALLOWED = {
    Command.FIX: Notice.FIX_NEEDS_WRITE,
    Command.WRONG: Notice.NOT_FOR_OTHERS,
    Command.UNDO: Notice.NOT_FOR_OTHERS,
}

HELP = f"""**Commands.** Start a line of a comment with one. The reply appears in this comment.

| Command | What it does | Who may |
|---|---|---|
| `/diagnose` | Reads the thread and the source again. You can paste a log or a trace below it. | the author, \
anyone who posted the error, collaborators |
| `/diagnose PATH:LINE` | Checks that one line. A permalink works too. | the same |
| `/diagnose help` | Shows this list. | the same |
| `/diagnose wrong` | Withdraws the blamed line, and offers the next. `/diagnose wrong 2` withdraws suspect 2. | \
the author, collaborators |
| `/diagnose undo` | Takes back the last `wrong`. | the same |
| `/diagnose off` | Stops all answers here until the next `/diagnose`. | the same |
| `/diagnose fix` | Opens a pull request with the fix. | people with write permission |

Each person has {RUNS_PER_USER} commands an hour on an issue."""

Reaction = Literal["eyes", "+1", "confused"]


@dataclass
class Orders:
    """What the thread's new commands add up to."""

    state: State
    diagnose: bool = False
    fix: bool = False
    help: bool = False
    line: NamedLine | None = None
    refusal: Notice | None = None
    reactions: list[tuple[int, Reaction]] = field(default_factory=list)  # by comment ID

    @property
    def asks_for_anything(self) -> bool:
        return self.diagnose or self.help or self.line is not None


def read_orders(
    thread: Thread,
    state: State,
    trigger: int | None,
    access: Callable[[User], Access],
    now: float,
    blamed: Callable[[], Sequence[Blame]],
) -> Orders:
    """Goes through the commands in the order they were written, whichever one's event started this job.

    So events may come in any order, or not at all: a workflow's concurrency group drops queued runs.
    `blamed` gives the lines of the standing answer, which is the one that every open `wrong` is about.
    """
    pending = [
        (comment, command)
        for comment, command in thread.commands
        if comment.id > state.last_command
        and (comment.id == trigger or command is Command.OFF or now - comment.created_at < _MAX_AGE_SECONDS)
    ]
    overflow = [each for each in pending[:-_MAX_PENDING] if each[0].id == trigger]
    reader = _Reader(thread, Orders(state), trigger, access, blamed)
    for comment, command in overflow + pending[-_MAX_PENDING:]:
        reader.read(comment, command)
    return reader.orders


@dataclass
class _Reader:
    thread: Thread
    orders: Orders
    trigger: int | None
    access: Callable[[User], Access]
    blamed: Callable[[], Sequence[Blame]]

    def read(self, comment: Comment, command: Command) -> None:
        orders = self.orders
        if not self._is_allowed(comment.author, command):
            self._refuse(comment, _NOT_ALLOWED.get(command))
        elif command is Command.OFF:
            rank = "collaborator" if orders.state.off == "collaborator" else self._rank(comment.author)
            state = replace(orders.state, off=rank, last_command=comment.id)
            self.orders = Orders(state, reactions=[*orders.reactions, (comment.id, "+1")])
        elif not self._take_turn(comment, command):
            self._refuse(comment, Notice.TOO_OFTEN)
        elif objection := self._carry_out(comment, command):
            # Remembered, or it would be carried out on a later answer, which it is not about.
            orders.state = replace(orders.state, last_command=comment.id)
            orders.refusal = objection if self.thread.ours else None
            orders.reactions.append((comment.id, "confused"))
        else:
            orders.state = replace(orders.state, off="", last_command=comment.id)
            orders.refusal = None
            orders.reactions.append((comment.id, "eyes"))

    def _is_allowed(self, user: User, command: Command) -> bool:
        off = self.orders.state.off
        if user.id == 0:  # deleted accounts are all one user
            return False
        if off and command not in (Command.DIAGNOSE, Command.FIX, Command.OFF):
            return False
        if command is Command.FIX:
            return self.access(user) == "write"
        if user.id == self.thread.issue.author.id and (command is Command.OFF or off != "collaborator"):
            return True
        only_asks = command is Command.DIAGNOSE or command.is_aside
        if only_asks and not off and any(reply.author.id == user.id for reply in self.thread.error_replies):
            return True
        return self.access(user) != "none"

    def _rank(self, user: User) -> str:
        return "author" if self.access(user) == "none" else "collaborator"

    def _take_turn(self, comment: Comment, command: Command) -> bool:
        # Counted by when the comments were written, so that a late or repeated delivery is judged the same.
        state, user, now = self.orders.state, comment.author, comment.created_at
        runs, asides = ([one for one in turns if now - one[1] < WINDOW_SECONDS] for turns in (state.runs, state.asides))
        is_run, everyone = command in (Command.DIAGNOSE, Command.FIX), [user_id for user_id, _ in runs + asides]
        if sum(user_id == user.id for user_id, _ in (runs if is_run else asides)) >= RUNS_PER_USER:
            return False
        # Neither others nor their own questions can use up a maintainer's `fix`.
        is_spent = everyone.count(user.id) >= RUNS_PER_USER or len(everyone) >= RUNS_PER_ISSUE
        if is_spent and self.access(user) != "write":
            return False
        # Kept apart, because any `runs` at all mean that answers are invited from now on.
        if is_run:
            self.orders.state = replace(state, runs=(*runs, (user.id, now)))
        else:
            self.orders.state = replace(state, asides=(*asides, (user.id, now)))
        return True

    def _carry_out(self, comment: Comment, command: Command) -> Notice | None:
        """Returns why it cannot be."""
        orders = self.orders
        if command is Command.HELP:
            orders.help = True
        elif command is Command.LINE:
            orders.line = named_line(comment.body)
        else:
            change = {Command.WRONG: self._withdraw, Command.UNDO: self._restore}.get(command)
            if change and (objection := change(comment)):
                return objection
            orders.diagnose = True
            orders.fix |= command is Command.FIX
        return None

    def _withdraw(self, comment: Comment) -> Notice | None:
        blamed, number, withdrawn = self.blamed(), named_suspect(comment.body), self.orders.state.withdrawn
        if not 1 <= number <= len(blamed):
            return Notice.NO_SUCH_SUSPECT if blamed else Notice.NO_LINE
        new = Withdrawal(*blamed[number - 1], self._rank(comment.author), comment.id)
        if any(one.line_id == new.line_id for one in withdrawn):  # two people said so at once
            by = {new.line_id: new.by} if new.by == "collaborator" else {}
            withdrawn = tuple(one._replace(by=by.get(one.line_id, one.by)) for one in withdrawn)
        elif len(withdrawn) >= MAX_WITHDRAWN:
            return Notice.TOO_MANY_WITHDRAWN
        else:
            withdrawn += (new,)
        self.orders.state = replace(self.orders.state, withdrawn=withdrawn)
        return None

    def _restore(self, comment: Comment) -> Notice | None:
        withdrawn = self.orders.state.withdrawn
        if not withdrawn:
            return Notice.NOTHING_TO_UNDO
        if withdrawn[-1].by == "collaborator" != self._rank(comment.author):
            return Notice.UNDO_OUTRANKED
        self.orders.state = replace(self.orders.state, withdrawn=withdrawn[:-1])
        return None

    def _refuse(self, comment: Comment, notice: Notice | None) -> None:
        """A refusal is not remembered, so only the comment's own event answers it."""
        if comment.id == self.trigger:
            self.orders.refusal = notice
            self.orders.reactions.append((comment.id, "confused"))

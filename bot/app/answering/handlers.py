"""Runs one job: brings our one comment on an issue into line with what the thread says now."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from bot.app.answering.answers import Answer, Answerer
from bot.app.answering.events import Job
from bot.app.answering.issue_labels import apply_labels, has_labels_due, plan_labels
from bot.app.answering.marker import Marked, Notice, State
from bot.app.answering.policy import HELP, Orders, read_orders
from bot.app.answering.services import Outcome, Services
from bot.app.answering.thread import Thread
from bot.app.answering.withdrawals import about_withdrawn, blames_of, standing_blames
from bot.github import Forbidden, Gone, NotFound, Transient
from bot.github.connect import connect
from bot.github.repository import Repository

_MAX_PASSES = 4


def handle(job: Job, services: Services) -> Outcome:
    """Safe to run twice, even at once. `RateLimited` and `Transient` are the caller's to retry."""
    try:
        with connect(
            services.credentials, job.repository_id, job.repository, job.installation_id, services.write_pause
        ) as repository:
            if repository.is_archived:
                return Outcome("gone", "archived")
            if repository.lacks("issues", "write"):
                return Outcome("forbidden", "the installation lacks write permission for issues")
            return _converge(job, services, repository)
    except Gone as error:
        return Outcome("gone", str(error))
    except Forbidden as error:
        return Outcome("forbidden", str(error))


def _converge(job: Job, services: Services, repository: Repository) -> Outcome:
    """GitHub has no conditional write. So whoever writes looks again, and mends what a race left behind."""
    written: Outcome | None = None
    thread = _read_thread(job, repository)
    for _ in range(_MAX_PASSES):
        try:
            outcome = _Pass(job, services, repository, thread, is_mending=written is not None).run()
        except _Overtaken:
            thread = _read_thread(job, repository)
            continue
        if outcome.status not in ("posted", "updated"):
            return (
                replace(written, comment_id=outcome.comment_id, withdrawals=outcome.withdrawals) if written else outcome
            )
        written, answered, thread = outcome, thread, _read_thread(job, repository)
        is_alone = all(comment_id == outcome.comment_id for comment_id, _ in thread.ours)
        is_current = thread.evidence_hash(repository.id) == answered.evidence_hash(repository.id)
        # A list that lags and lacks our new comment must not lead to a second one.
        if not thread.ours or (is_alone and is_current and thread.commands == answered.commands):
            return outcome
    raise Transient("the issue kept changing while it was being answered")


def _read_thread(job: Job, repository: Repository) -> Thread:
    return Thread(repository.issue(job.issue), repository.comments(job.issue), repository.login)


class _Overtaken(Exception):
    """Another worker wrote, or a command came in, since the thread was read."""


class _Pass:
    """One reading of the thread, and the writes that follow from it."""

    def __init__(
        self, job: Job, services: Services, repository: Repository, thread: Thread, *, is_mending: bool
    ) -> None:
        self._job = job
        self._services = services
        self._repository = repository
        self._thread = thread
        self._is_mending = is_mending
        self._answerer = Answerer(services, repository, thread)
        self._comment_id = thread.ours[0][0] if thread.ours else None
        self._old = thread.ours[0][1] if thread.ours else Marked(State())

    def run(self) -> Outcome:
        if self._thread.issue.is_locked:
            return Outcome("gone", "locked")
        if self._thread.issue.is_pull_request:
            return Outcome("silent", "a pull request")
        for duplicate, _ in self._thread.ours[1:]:
            self._repository.delete_comment(duplicate)
        old, access = self._old, cache(self._repository.access)
        blamed = cache(partial(standing_blames, old, self._answerer.diagnose_at))
        orders = read_orders(self._thread, old.state, self._job.comment_id, access, self._services.clock(), blamed)
        for comment_id, reaction in orders.reactions:
            self._repository.react(comment_id, reaction)

        if reason := self._why_not_look(orders):
            answer = Answer(reason=reason)
        else:  # a `wrong` or an `off` that came during the analysis must stop the pull request too
            answer = self._answerer.answer(orders, has_answered=bool(old.answer), before_pull_request=self._look_again)
        new = self._with_replies(orders, self._with_answer(orders, answer))
        withdrawals = tuple((one.command, one.verdict) for one in new.state.withdrawn)
        outcome = partial(Outcome, pull_request=answer.proposal.number, withdrawals=withdrawals)
        if found := answer.diagnosis:
            outcome = partial(outcome, verdict=found.verdict.value, error=found.error and found.error.value)
        if self._comment_id is None and not (new.answer or new.check or new.help or new.state.off):
            return outcome("silent", answer.reason)
        # The hash only saves work, so it is no reason to rewrite a comment.
        is_same = replace(new, state=replace(new.state, evidence=old.state.evidence)) == old
        if is_same and not has_labels_due(new.state):
            return outcome("unchanged", answer.reason, comment_id=self._comment_id)
        comment_id = self._comment_id if is_same and self._comment_id else self._write(self._comment_id, old, new)
        if has_labels_due(new.state):
            labelled = apply_labels(self._repository, self._job.issue, new).fitted()
            self._write(comment_id, new, labelled)
            answer = replace(answer, reason="labels were refused" if labelled.trouble else answer.reason)
        return outcome("updated" if self._comment_id else "posted", answer.reason, comment_id=comment_id)

    def _why_not_look(self, orders: Orders) -> str | None:
        thread = self._thread
        if orders.diagnose:
            return None
        if orders.state.off:
            return "turned off"
        if self._old.state.evidence == thread.evidence_hash(self._repository.id):
            return "nothing new"
        adds_evidence = self._job.comment_id in (None, *(reply.id for reply in thread.evidence))
        if self._old.answer and not (adds_evidence or self._is_mending):
            return "nothing new"
        if (self._job.comment_id, "confused") in orders.reactions:
            return "the command was refused"
        asides = [comment.id for comment, command in thread.commands if command.is_aside]
        if self._job.comment_id in asides and not (adds_evidence or self._old.answer):
            return "no diagnosis was asked for"
        if not thread.issue.is_open:
            return "closed"
        if not thread.has_error:
            return "not this error"
        if thread.issue.author.is_bot and not thread.error_replies:
            return "a bot's issue"
        return None

    def _with_answer(self, orders: Orders, answer: Answer) -> Marked:
        old, state, found = self._old, orders.state, answer.diagnosis
        if not answer.text:
            if set(state.withdrawn) <= set(old.state.withdrawn):
                return replace(old, state=state)
            # An `off` came right after the `wrong`. The blame goes, and nothing takes its place.
            return Marked(replace(state, cause="", blamed=()), about_withdrawn(self._repository, state.withdrawn, None))
        preface = about_withdrawn(self._repository, state.withdrawn, found)
        text = f"{preface}\n\n{answer.text}".strip()
        evidence, blamed = self._thread.evidence_hash(self._repository.id), blames_of(found) if found else ()
        state = replace(state, evidence=evidence, cause=answer.proposal.cause, blamed=blamed)
        if (labels := self._answerer.labels_for(found)) is not None:
            state = plan_labels(state, labels, self._thread.issue.labels)
        # The same answer with links to a later commit says nothing new.
        if (text.replace(answer.commit, old.state.commit) if answer.commit else text) == old.answer:
            return replace(old, state=state, trouble="")
        return Marked(replace(state, commit=answer.commit), text)

    def _with_replies(self, orders: Orders, marked: Marked) -> Marked:
        """A reply stays until the answer changes, or a diagnosis is asked for."""
        check, help_text = ("", "") if orders.diagnose else (marked.check, marked.help)
        notice = orders.refusal or (None if orders.asks_for_anything else self._old.notice)
        return replace(
            marked,
            check=self._answerer.check(orders.line) if orders.line else check,
            help=HELP if orders.help else help_text,
            notice=Notice.OFF if orders.state.off else notice,
        ).fitted()

    def _look_again(self) -> Thread:
        now = replace(self._thread, comments=self._repository.comments(self._job.issue))
        if now.commands != self._thread.commands:
            raise _Overtaken
        return now

    def _write(self, comment_id: int | None, expected: Marked, new: Marked) -> int:
        ours = self._look_again().ours[:1]
        lags = not ours and comment_id != self._comment_id  # the list lacks what this pass has just posted
        if ours != ([(comment_id, expected)] if comment_id else []) and not lags:
            raise _Overtaken
        if comment_id is None:
            return self._repository.create_comment(self._job.issue, new.body).id
        try:
            self._repository.edit_comment(comment_id, new.body)
        except NotFound:
            raise _Overtaken from None
        return comment_id

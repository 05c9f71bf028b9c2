"""Runs one job: brings our one comment on an issue into line with what the thread says now."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache, partial

from bot.app.answering.config import CONFIG_PATH, Config, ConfigError, parse_config
from bot.app.answering.events import Job
from bot.app.answering.examination import Examined, examine
from bot.app.answering.marker import Marked, Notice, State
from bot.app.answering.policy import Orders, read_orders
from bot.app.answering.pull_requests import Proposal, propose
from bot.app.answering.services import AnalysisLimit, AnalysisRequest, Outcome, Services
from bot.app.answering.thread import Thread
from bot.github import Forbidden, Gone, NotFound, Transient
from bot.github.connect import connect
from bot.github.repository import Repository
from bot.model.diagnosis import Diagnosis, Verdict
from bot.model.kinds import Error
from bot.render.markdown import render_comment, render_nothing_to_read

_MAX_PASSES = 4
_NAMES_A_LINE = (Verdict.LOCATED, Verdict.IN_REPORT, Verdict.ALREADY_FIXED)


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
            return replace(written, comment_id=outcome.comment_id) if written else outcome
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


@dataclass(frozen=True)
class _Answer:
    text: str = ""  # empty: leave the comment's answer as it is
    reason: str = ""  # why it is empty
    diagnosis: Diagnosis | None = None
    commit: str = ""
    proposal: Proposal = field(default_factory=Proposal)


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
        self._comment_id = thread.ours[0][0] if thread.ours else None
        self._old = thread.ours[0][1] if thread.ours else Marked(State())

    def run(self) -> Outcome:
        if self._thread.issue.is_locked:
            return Outcome("gone", "locked")
        if self._thread.issue.is_pull_request:
            return Outcome("silent", "a pull request")
        for duplicate, _ in self._thread.ours[1:]:
            self._repository.delete_comment(duplicate)
        access = cache(self._repository.access)
        orders = read_orders(self._thread, self._old.state, self._job.comment_id, access, self._services.clock())
        for comment_id, reaction in orders.reactions:
            self._repository.react(comment_id, reaction)

        reason = self._why_not_look(orders)
        answer = _Answer(reason=reason) if reason else self._answer(orders)
        new = self._compose(orders, answer)
        outcome = partial(Outcome, pull_request=answer.proposal.number)
        if found := answer.diagnosis:
            outcome = partial(outcome, verdict=found.verdict.value, error=found.error and found.error.value)
        if self._comment_id is None and not (new.answer or new.state.off):
            return outcome("silent", answer.reason)
        # The hash only saves work, so it is no reason to rewrite a comment.
        if replace(new, state=replace(new.state, evidence=self._old.state.evidence)) == self._old:
            return outcome("unchanged", answer.reason, comment_id=self._comment_id)
        return outcome("updated" if self._comment_id else "posted", answer.reason, comment_id=self._write(new))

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
        if any(reaction == "confused" for _, reaction in orders.reactions):
            return "the command was refused"
        if not thread.issue.is_open:
            return "closed"
        if not thread.has_error:
            return "not this error"
        if thread.issue.author.is_bot and not thread.error_replies:
            return "a bot's issue"
        return None

    def _answer(self, orders: Orders) -> _Answer:
        repository, thread = self._repository, self._thread
        head = repository.head()
        config, config_note = self._read_config(head)
        invited = bool(orders.state.runs)
        if config.comment == "on-command" and not invited:
            return _Answer(reason="the configuration waits for a command")
        needs_a_line = config.comment == "located" and not invited and not self._old.answer
        needs_a_line |= self._services.settled_only

        request = AnalysisRequest(thread.issue.title, thread.posts, exclude=config.exclude, errors=config.errors)
        try:
            if thread.mentions(config.errors):
                examined = examine(repository, head, request, self._services)
            else:  # only to learn what to ask for, or which error is left out
                examined = Examined(self._services.analyse(request))
        except AnalysisLimit as error:
            is_expected = not self._old.answer and thread.mentions(config.errors & {Error.OVERWRITTEN_SAVE})
            if needs_a_line or not (orders.diagnose or is_expected):
                return _Answer(reason="the analysis passed a limit")
            return _Answer(f"This report could not be diagnosed: the analysis was stopped when {error}.")
        diagnosis = examined.diagnosis
        if not orders.diagnose and (reason := _why_not_speak(diagnosis, needs_a_line, invited)):
            return _Answer(reason=reason, diagnosis=diagnosis)
        if diagnosis.excluded:
            text = f"This was not diagnosed: `errors` in `{CONFIG_PATH}` leaves out `{diagnosis.error}`."
            return _Answer("\n\n".join(filter(None, (text, config_note))), diagnosis=diagnosis)
        if not diagnosis.report.detected:
            text = "\n".join(filter(None, (render_nothing_to_read(diagnosis.report), config_note)))
            return _Answer(text, diagnosis=diagnosis)

        proposal = propose(repository, thread.issue.number, examined, config, commanded=orders.fix)
        text = render_comment(
            diagnosis,
            partial(repository.permalink, examined.commit) if examined.commit else None,
            notes=[note for note in (proposal.note, examined.note, config_note) if note],
            tracer_url=self._services.tracer_url,
        )
        return _Answer(text, diagnosis=diagnosis, commit=examined.commit, proposal=proposal)

    def _read_config(self, head: str | None) -> tuple[Config, str | None]:
        content = self._repository.read_file(CONFIG_PATH, head) if head else None
        try:
            return parse_config(content or b""), None
        except ConfigError as error:
            mistake = str(error).replace(CONFIG_PATH, f"`{CONFIG_PATH}`", 1)
            return error.usable, f"For the maintainers: {mistake}. Pull requests are off until that is mended."

    def _compose(self, orders: Orders, answer: _Answer) -> Marked:
        old, state, text = self._old, orders.state, answer.text.strip()
        notice = Notice.OFF if state.off else orders.refusal or (None if orders.diagnose else old.notice)
        if not text:
            return Marked(state, old.answer, notice)
        state = replace(state, evidence=self._thread.evidence_hash(self._repository.id), cause=answer.proposal.cause)
        # The same answer with links to a later commit says nothing new.
        if answer.commit and text.replace(answer.commit, old.state.commit) == old.answer:
            return Marked(state, old.answer, notice)
        return Marked(replace(state, commit=answer.commit), text, notice)

    def _write(self, new: Marked) -> int:
        now = replace(self._thread, comments=self._repository.comments(self._job.issue))
        if now.ours[:1] != self._thread.ours[:1] or now.commands != self._thread.commands:
            raise _Overtaken
        if self._comment_id is None:
            return self._repository.create_comment(self._job.issue, new.body).id
        try:
            self._repository.edit_comment(self._comment_id, new.body)
        except NotFound:
            raise _Overtaken from None
        return self._comment_id


def _why_not_speak(diagnosis: Diagnosis, needs_a_line: bool, invited: bool) -> str | None:
    if not diagnosis.report.detected:
        return "not this error"
    if diagnosis.excluded:
        return "the configuration leaves this error out"
    if diagnosis.report.already_solved:
        return "the error is quoted as solved"
    # An answer that was asked for may have asked for a log, so it follows the thread.
    if diagnosis.error is not Error.OVERWRITTEN_SAVE and diagnosis.verdict not in _NAMES_A_LINE and not invited:
        return "a neighbouring error, and no line is settled"
    if needs_a_line and diagnosis.verdict not in _NAMES_A_LINE:
        return "the configuration waits for a located cause"
    return None

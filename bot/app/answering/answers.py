"""Has the thread diagnosed under the repository's configuration, and words the answer if one is to be given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from bot.app.answering.commands import NamedLine
from bot.app.answering.config import CONFIG_PATH, Config, ConfigError, parse_config
from bot.app.answering.examination import Examined, examine
from bot.app.answering.line_checks import check_line
from bot.app.answering.policy import Orders
from bot.app.answering.pull_requests import Proposal, propose
from bot.app.answering.services import AnalysisLimit, AnalysisRequest, Services, TracerLink
from bot.app.answering.thread import Thread
from bot.github import NotFound
from bot.github.repository import Repository
from bot.model.diagnosis import Diagnosis, Verdict
from bot.model.kinds import Error
from bot.render.markdown import render_comment, render_nothing_to_read

_NAMES_A_LINE = (Verdict.LOCATED, Verdict.IN_REPORT, Verdict.ALREADY_FIXED)


@dataclass(frozen=True)
class Answer:
    text: str = ""  # empty: leave the comment's answer as it is
    reason: str = ""  # why it is empty
    diagnosis: Diagnosis | None = None
    commit: str = ""
    proposal: Proposal = field(default_factory=Proposal)


class Answerer:
    """For one reading of a thread. It asks GitHub for nothing until it is needed."""

    def __init__(self, services: Services, repository: Repository, thread: Thread) -> None:
        self._services = services
        self._repository = repository
        self._thread = thread

    def answer(self, orders: Orders, *, has_answered: bool, before_pull_request: Callable[[], object]) -> Answer:
        repository, thread, (config, config_note) = self._repository, self._thread, self._config
        invited = bool(orders.state.runs or orders.state.withdrawn) or orders.diagnose
        if config.comment == "on-command" and not invited:
            return Answer(reason="the configuration waits for a command")
        needs_a_line = config.comment == "located" and not invited and not has_answered
        needs_a_line |= self._services.settled_only

        request = replace(self._request, withdrawn=orders.state.withdrawn_ids)
        try:
            if thread.mentions(config.errors):
                examined = examine(repository, self._head, request, self._services)
            else:  # only to learn what to ask for, or which error is left out
                examined = Examined(self._services.analyse(request))
        except AnalysisLimit as error:
            is_expected = not has_answered and thread.mentions(config.errors & {Error.OVERWRITTEN_SAVE})
            if needs_a_line or not (orders.diagnose or is_expected):
                return Answer(reason="the analysis passed a limit")
            return Answer(f"This report could not be diagnosed: the analysis was stopped when {error}.")
        diagnosis = examined.diagnosis
        if not orders.diagnose and (reason := _why_not_speak(diagnosis, needs_a_line, invited)):
            return Answer(reason=reason, diagnosis=diagnosis)
        if diagnosis.excluded:
            text = f"This was not diagnosed: `errors` in `{CONFIG_PATH}` leaves out `{diagnosis.error}`."
            return Answer("\n\n".join(filter(None, (text, config_note))), diagnosis=diagnosis)
        if not diagnosis.report.detected:
            text = "\n".join(filter(None, (render_nothing_to_read(diagnosis.report), config_note)))
            return Answer(text, diagnosis=diagnosis)

        if orders.fix or config.pull_requests == "auto":
            before_pull_request()
        proposal = propose(repository, thread.issue.number, examined, config, commanded=orders.fix)
        tracer = None if diagnosis.verdict in _NAMES_A_LINE else self._tracer()
        text = render_comment(
            diagnosis,
            partial(repository.permalink, examined.commit) if examined.commit else None,
            notes=[note for note in (proposal.note, examined.note, config_note) if note],
            tracer_url=tracer.url if tracer else None,
            tracer_needs_login=bool(tracer and tracer.needs_login),
        )
        return Answer(text, diagnosis=diagnosis, commit=examined.commit, proposal=proposal)

    def check(self, line: NamedLine) -> str:
        return check_line(self._repository, self._head, line, self._request, self._services)

    def diagnose_at(self, commit: str) -> Diagnosis | None:
        """For an earlier answer. One without a commit read no source."""
        try:
            return examine(self._repository, commit or None, self._request, self._services).diagnosis
        except NotFound:  # the history was rewritten, or the issue has moved
            return self.diagnose_at(self._head) if self._head not in (None, commit) else None
        except AnalysisLimit:
            return None

    def labels_for(self, diagnosis: Diagnosis | None) -> tuple[str, ...] | None:
        """None where a mistake in the configuration may hide them."""
        config, mistake = self._config
        if mistake and not config.issue_labels:
            return None
        return config.issue_labels.get(diagnosis.verdict.value, ()) if diagnosis else ()

    @cached_property
    def _head(self) -> str | None:
        return self._repository.head()

    @cached_property
    def _config(self) -> tuple[Config, str | None]:
        content = self._repository.read_file(CONFIG_PATH, self._head) if self._head else None
        try:
            return parse_config(content or b""), None
        except ConfigError as error:
            mistake = str(error).replace(CONFIG_PATH, f"`{CONFIG_PATH}`", 1)
            return error.usable, f"For the maintainers: {mistake}. Pull requests are off until that is mended."

    @cached_property
    def _request(self) -> AnalysisRequest:
        config, _ = self._config
        return AnalysisRequest(
            self._thread.issue.title, self._thread.posts, exclude=config.exclude, errors=config.errors
        )

    def _tracer(self) -> TracerLink | None:
        url = self._services.tracer_url
        return TracerLink(url) if url else self._services.find_tracer()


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

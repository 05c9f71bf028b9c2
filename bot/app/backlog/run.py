"""One run over a backlog, for the command line and the Action alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from bot.app.answering.events import Job
from bot.app.answering.sandbox import Sandbox
from bot.app.answering.services import Services
from bot.app.backlog.posting import post
from bot.app.backlog.reading import Progress
from bot.app.backlog.sharing import SharedDownloads, remembering
from bot.app.backlog.survey import survey
from bot.app.patience import Patience
from bot.app.settings import Settings
from bot.github import Credentials
from bot.github.connect import connect, find_repository
from bot.github.listing import State
from bot.model.backlog import Backlog, Posted


@dataclass
class Run:
    backlog: Backlog
    login: str  # whose comments the answers would be
    _template: Job
    _services: Services
    _patiently: Patience
    _progress: Progress
    posted: dict[int, Posted] = field(default_factory=dict)  # so far, also after a failure

    def post(self) -> None:
        for number, outcome in post(self.backlog, self._template, self._services, self._patiently, self._progress):
            self.posted[number] = outcome


@contextmanager
def surveyed(
    name: str, state: State, credentials: Credentials, settings: Settings, patiently: Patience, progress: Progress
) -> Iterator[Run]:
    """The survey's downloads and analyses last until the block ends, so that posting repeats none."""
    with ExitStack() as kept:
        sandbox = Sandbox(settings.analysis_seconds, settings.analysis_memory_mb, with_torch=settings.replay)
        kept.enter_context(closing(sandbox))
        services = Services(
            credentials, remembering(sandbox.analyse), downloads=SharedDownloads(kept, patiently), settled_only=True
        )
        found = patiently(lambda: find_repository(credentials, name))
        with ExitStack() as reading:
            repository = patiently(lambda: reading.enter_context(connect(credentials, *found, write_pause=0)))
            backlog = survey(repository, state, services, patiently, progress)
        template = Job(found.id, found.full_name, 0, found.installation_id)
        yield Run(backlog, repository.login, template, services, patiently, progress)

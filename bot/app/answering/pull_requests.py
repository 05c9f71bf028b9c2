"""One pull request for each cause. The branch's name is the lock that two issues or two workers race for."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

from bot.app.answering.config import CONFIG_PATH, Config
from bot.app.answering.edits import edit_blob
from bot.app.answering.examination import Examined
from bot.app.answering.marker import read_marked
from bot.github import Forbidden, NotFound, Rejected
from bot.github.gitdata import blob_sha
from bot.github.model import Commit, PullRequest, TreeEntry
from bot.github.repository import ACTIONS_LOGIN, Repository
from bot.model.diagnosis import FileChange, Finding, Fix, Verdict
from bot.model.kinds import Error
from bot.render import escape
from bot.render.markdown import render_pull_request

BRANCH_PREFIX = "inplace-doctor/"
_MAX_LINKED_ISSUES = 20
_WHY_NONE = {
    Verdict.LOCATED: "no edit is known to be sound here",
    Verdict.SUSPECTS: "the cause is not settled",
    Verdict.IN_REPORT: "the cause is in the pasted code, not in this repository",
    Verdict.ALREADY_FIXED: "the default branch already has the fix",
}


@dataclass(frozen=True)
class Proposal:
    note: str | None = None  # for the comment
    cause: str = ""
    number: int | None = None


class _Refused(Exception):
    """Its text completes "No pull request was opened: ..."."""


def propose(repository: Repository, issue: int, examined: Examined, config: Config, *, commanded: bool) -> Proposal:
    """Finds the cause's pull request, or opens it if a command or the configuration asks for one."""
    diagnosis = examined.diagnosis
    finding = diagnosis.findings[0] if diagnosis.verdict is Verdict.LOCATED and diagnosis.findings else None
    if finding is None or finding.fix is None or not finding.fix.changes:
        why = _WHY_NONE.get(diagnosis.verdict, "no line was found to change")
        return Proposal(_none_opened(why) if commanded else None)

    opener = _Opener(repository, issue, examined.commit, finding, finding.fix)
    wanted = commanded or (config.pull_requests == "auto" and opener.is_sure)
    try:
        pull = opener.find()
        if pull is None:
            _check_possible(repository, config)
            if not wanted:
                return Proposal("A maintainer can comment `/diagnose fix` to get a pull request.", opener.cause)
            pull = opener.open()
    except _Refused as refusal:
        return Proposal(_none_opened(str(refusal)) if wanted else None, opener.cause)
    # Also when an earlier attempt at this job opened it and then failed.
    if wanted and config.labels and pull.state == "open" and not pull.labels and opener.reference in pull.body:
        with suppress(Forbidden, NotFound, Rejected):
            repository.pulls.add_labels(pull.number, config.labels)
    return Proposal(_about(pull), opener.cause, pull.number)


def open_pull_request(repository: Repository, cause: str) -> PullRequest | None:
    """The cause's, as far as we may see it."""
    if repository.lacks("pull_requests", "read") or not repository.pulls.enabled:
        return None
    try:
        pull = repository.pulls.find(BRANCH_PREFIX + cause)
    except (Forbidden, NotFound):  # a token that cannot list them has opened none
        return None
    return pull if pull and pull.state == "open" else None


def cause_of(finding: Finding) -> str:
    """The same for every report of one error on one line, also after other lines have moved."""
    write = (finding.dependency and finding.dependency.called_at) or finding.write
    sources = [change.before for change in (finding.fix.changes if finding.fix else ()) if change.path == write.path]
    lines = [line.split() for line in sources[0].splitlines()[: write.line]] if sources else []
    twins_above = lines[:-1].count(lines[-1]) if lines else 0
    error = [] if finding.error is Error.OVERWRITTEN_SAVE else [finding.error]  # existing branches keep their names
    identity = json.dumps([write.path, write.function, "".join(write.code.split()), twins_above, *error])
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


class _Opener:
    def __init__(self, repository: Repository, issue: int, commit: str, finding: Finding, fix: Fix) -> None:
        self._repository = repository
        self._issue = issue
        self._commit = commit
        self._finding = finding
        self._fix = fix
        self.cause = cause_of(finding)
        self.is_draft = fix.safety != "safe" or finding.traced_only
        # Merging closes the issue only when we are sure of the fix, and that the reporter runs this code.
        self.is_sure = not self.is_draft and finding.if_called is None and not finding.is_unmatched
        self.reference = f"{'Fixes' if self.is_sure else 'Reported in'} #{issue}."
        self._branch = BRANCH_PREFIX + self.cause

    def find(self) -> PullRequest | None:
        if self._repository.lacks("pull_requests", "read") or not self._repository.pulls.enabled:
            return None
        try:
            return self._repository.pulls.find(self._branch)
        except (Forbidden, NotFound):
            raise _Refused(_missing(self._repository)) from None

    def open(self) -> PullRequest:
        repository = self._repository
        title, body = render_pull_request(self._finding, partial(repository.permalink, self._commit))
        try:
            self._push(f"{title}\n\n{self._fix.summary}\n\nInplace-Doctor-Cause: {self.cause}")
            body = f"{body.rstrip()}\n\n{self.reference}{self._other_issues()}\n"
            return repository.pulls.create(self._branch, repository.default_branch, title, body, draft=self.is_draft)
        except (Forbidden, NotFound) as error:  # GitHub also hides what a token may not do behind a 404
            if "not permitted to create" not in str(error):
                raise _Refused(_missing(repository)) from None
            compare = f"{repository.html_url}/compare/{quote(repository.default_branch)}...{self._branch}?expand=1"
            raise _Refused(
                'Settings > Actions > General > "Allow GitHub Actions to create and approve pull requests" is off. '
                f"The fix is on a branch, so you can [open it yourself]({escape.url(compare)})"
            ) from None
        except Rejected as error:
            raise _Refused(escape.code(str(error))) from None

    def _push(self, message: str) -> None:
        """Creates the branch, or takes it up if it holds our commit and nobody else's. It is never moved."""
        git = self._repository.git
        parent = git.commit(self._commit)
        edits = [self._edit(parent, change) for change in self._fix.changes]
        tree = git.create_tree(parent, [replace(entry, sha=git.create_blob(content)) for entry, content in edits])
        created = git.create_commit(parent, tree, message)
        tip = git.create_branch(self._branch, created)
        if tip == created:
            return
        found, login = git.commit(tip), self._repository.login
        # An earlier attempt may have built on an older commit. Amending keeps the author, but not the committer.
        is_ours = found.tree == tree or (found.author == login and found.committer in (login, "GitHub"))
        if found.message.strip() != message or not is_ours:
            raise _Refused(f"the branch `{self._branch}` already holds other work. Delete or rename it and ask again")

    def _edit(self, parent: Commit, change: FileChange) -> tuple[TreeEntry, bytes]:
        name = escape.code(change.path)
        if change.path.startswith(".github/workflows/"):
            raise _Refused(f"changing {name} needs the Workflows permission, which inplace-doctor never asks for")
        entry = self._repository.git.entry(parent, change.path)
        if entry is None or entry.mode not in ("100644", "100755"):
            raise _Refused(f"{name} is not a regular file in git")
        if entry.sha == blob_sha(change.before):
            return entry, change.after
        edited = edit_blob(change, self._repository.git.blob(entry.sha))
        if edited is None:
            raise _Refused(f"the lines to change in {name} differ between git and the repository's archive")
        return entry, edited

    def _other_issues(self) -> str:
        """Naming them puts the pull request on their timelines. Later issues link to it in their own answer."""
        numbers = set()
        with suppress(NotFound):
            for comment in self._repository.recent_comments():
                marked = read_marked(comment, self._repository.login)
                if marked and marked.state.cause == self.cause:
                    numbers.add(comment.issue_number)
        others = ", ".join(f"#{number}" for number in sorted(numbers - {self._issue})[:_MAX_LINKED_ISSUES])
        return f" The same cause is behind {others}." if others else ""


def _check_possible(repository: Repository, config: Config) -> None:
    if config.pull_requests == "never":
        raise _Refused(f"`{CONFIG_PATH}` does not allow it")
    if not repository.pulls.enabled:
        raise _Refused("this repository has pull requests turned off")
    if repository.lacks("contents", "write") or repository.lacks("pull_requests", "write"):
        raise _Refused(_missing(repository))


def _missing(repository: Repository) -> str:
    if repository.login == ACTIONS_LOGIN:
        return "the workflow's `permissions` need `contents: write` and `pull-requests: write`"
    names = {"contents": "Contents", "pull_requests": "Pull requests"}
    lacking = [name for key, name in names.items() if repository.lacks(key, "write")] or names.values()
    return f"inplace-doctor needs write permission for {' and '.join(lacking)} on this repository"


def _none_opened(reason: str) -> str:
    return f"No pull request was opened: {reason}."


def _about(pull: PullRequest) -> str:
    if pull.state == "open":
        return f"{'Draft pull' if pull.is_draft else 'Pull'} request #{pull.number} has the fix for this cause."
    return f"Pull request #{pull.number} for this cause was {pull.state}, so no other will be opened."

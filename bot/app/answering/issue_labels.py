"""Labels by verdict. The marker says what is due before it is done, so the answer never waits for a label."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

from bot.app.answering.marker import Label, Marked, State
from bot.github import Forbidden, GitHubError, NotFound, Rejected
from bot.github.repository import Repository
from bot.render import escape

_OURS = (Label.DUE, Label.ADDED, Label.STALE)  # a due one may have been added by an attempt that then failed

log = logging.getLogger("bot.app.labels")


def plan_labels(state: State, wanted: Sequence[str], present: Collection[str]) -> State:
    """GitHub ignores the case of a label's name."""
    known = {name.lower(): (name, status) for name, status in state.labels}
    there = {name.lower() for name in present}
    planned = {key: (name, Label.STALE) for key, (name, status) in known.items() if status in _OURS}
    for name in wanted:
        _, status = known.get(name.lower(), (name, Label.REFUSED))
        if status is Label.REFUSED:
            status = Label.FOUND if name.lower() in there else Label.DUE
        planned[name.lower()] = (name, Label.ADDED if status is Label.STALE else status)
    return replace(state, labels=tuple(sorted(planned.values())))


def has_labels_due(state: State) -> bool:
    return not state.off and any(status in (Label.DUE, Label.STALE) for _, status in state.labels)


def apply_labels(repository: Repository, issue: int, marked: Marked) -> Marked:
    """A refusal is reported in the comment and the log. Any other failure is raised, and the next attempt goes on."""
    labels, refusals = dict(marked.state.labels), list[tuple[str, list[str], GitHubError]]()
    for name in [name for name, status in labels.items() if status is Label.STALE]:
        try:
            repository.labels.remove(issue, name)
            del labels[name]
        except (Forbidden, Rejected) as error:
            labels[name] = Label.ADDED
            refusals.append(("remove", [name], error))
    if due := [name for name, status in labels.items() if status is Label.DUE]:
        try:
            repository.labels.add(issue, due)
            labels.update(dict.fromkeys(due, Label.ADDED))
        except (Forbidden, NotFound, Rejected) as error:
            labels.update(dict.fromkeys(due, Label.REFUSED))
            refusals.append(("add", due, error))
    trouble = ""
    if refusals:
        verb, names, reason = refusals[-1]
        log.warning("labels were refused", extra={"issue": f"{repository.id}:{issue}", "reason": reason})
        trouble = (
            f"For the maintainers: GitHub refused to {verb} {', '.join(map(escape.code, names))} from `issue_labels` "
            f"({escape.code(str(reason))}). `/diagnose` tries again."
        )
    return replace(marked, state=replace(marked.state, labels=tuple(labels.items())), trouble=trouble)

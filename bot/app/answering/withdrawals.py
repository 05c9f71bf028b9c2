"""Which lines an answer blames, and what it says of those that `/diagnose wrong` withdrew."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from bot.app.answering.marker import Blame, Marked, Withdrawal
from bot.app.answering.pull_requests import cause_of, open_pull_request
from bot.github.repository import Repository
from bot.model.diagnosis import Diagnosis, Verdict
from bot.model.report import PASTED
from bot.render import wording
from bot.render.markdown import name_of

_MOST_NAMED = 3
# The first place in a sentence that blames a line. `already-fixed` has it in its second paragraph.
_CLAIM = re.compile(r"(?:\A\*\*|^\*\*Suspect|^In `).*?((?<=\[)`[^`]+`(?=\]\()|`site-packages/[^`]+`|\bline \d+)", re.M)


def blames_of(diagnosis: Diagnosis) -> tuple[Blame, ...]:
    findings = (finding for finding in wording.blamed(diagnosis) if finding.line_id)
    return tuple(Blame(finding.line_id, cause_of(finding), diagnosis.verdict.value) for finding in findings)


def standing_blames(old: Marked, diagnose_at: Callable[[str], Diagnosis | None]) -> tuple[Blame, ...]:
    """Earlier releases did not store them. Then the text names them, and a diagnosis of its commit gives the IDs."""
    named = [] if old.state.blamed else _CLAIM.findall(old.answer)
    if not named or not (diagnosis := diagnose_at(old.state.commit)):
        return old.state.blamed
    names = (name_of(finding.write) for finding in wording.blamed(diagnosis))
    found = dict(zip(names, blames_of(diagnosis), strict=False))
    # A line that is not blamed any more still keeps its number, and its pull request.
    unnamed = Blame("0", "0", diagnosis.verdict.value)
    blames = [found.get(name, unnamed._replace(line_id=str(number))) for number, name in enumerate(named)]
    return (blames[0]._replace(cause=old.state.cause or blames[0].cause), *blames[1:])


def about_withdrawn(repository: Repository, withdrawn: Sequence[Withdrawal], diagnosis: Diagnosis | None) -> str:
    """The paragraph above the answer. It names the lines that the diagnosis found again."""
    if not withdrawn:
        return ""
    places = diagnosis.withdrawn if diagnosis else ()
    names = [name_of(place) + " of the pasted code" * (place.path == PASTED) for place in places[:_MOST_NAMED]]
    if (others := len(withdrawn) - len(names)) > 0:
        names.append(f"{others} {'more ' * bool(names)}{'line that was' if others == 1 else 'lines that were'} blamed")
    sentences = [f"Withdrawn after `/diagnose wrong`: {', '.join(names)}. `/diagnose undo` takes back the last."]
    if diagnosis and diagnosis.report.traced and diagnosis.verdict is not Verdict.LOCATED:
        sentences.append("A pasted trace does not bring a withdrawn line back.")
    for cause in dict.fromkeys(one.cause for one in withdrawn):
        if pull := open_pull_request(repository, cause):
            sentences.append(
                f"Pull request #{pull.number} was opened for a withdrawn line and is still open. "
                "It may not fix this issue, so a maintainer should look at it again."
            )
    return " ".join(sentences)

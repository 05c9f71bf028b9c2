"""Groups reports by the line that causes them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from bot.app.answering.pull_requests import cause_of
from bot.model.backlog import Cause, Entry
from bot.model.diagnosis import Verdict


def causes_of(entries: Iterable[Entry]) -> tuple[Cause, ...]:
    groups: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        verdict, findings = entry.diagnosis.verdict, entry.diagnosis.findings
        if verdict is Verdict.LOCATED and findings:
            groups[findings[0].error, findings[0].write.path, findings[0].write.line].append(entry)
        elif verdict is Verdict.ALREADY_FIXED and findings:  # found in different releases, so at different lines
            groups[cause_of(findings[0])].append(entry)

    causes, taken = [], Counter[str]()
    for group in sorted(groups.values(), key=lambda each: (_is_fixed(each[0]), -len(each), each[0].number)):
        group.sort(key=_patch_rank)
        name = cause_of(group[0].diagnosis.findings[0])
        taken[name] += 1  # without a patch, the hash does not tell two equal lines of one function apart
        causes.append(Cause(name if taken[name] == 1 else f"{name}-{taken[name]}", tuple(group)))
    return tuple(causes)


def _is_fixed(entry: Entry) -> bool:
    return entry.diagnosis.verdict is Verdict.ALREADY_FIXED


def _patch_rank(entry: Entry) -> tuple[bool, bool, bool]:
    finding = entry.diagnosis.findings[0]
    return finding.fix is None, not finding.fix or finding.fix.safety != "safe", finding.if_called is not None

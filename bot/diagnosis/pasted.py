"""Code pasted in the report, as one more file beside the repository's."""

from __future__ import annotations

from typing import Final

from bot.model.diagnosis import Finding
from bot.model.report import PASTED, Report
from bot.source import SourceTree

_SEPARATOR: Final = "\n# ---- next block ----\n"


def with_pasted_code(tree: SourceTree, report: Report) -> SourceTree:
    """One file for all blocks, since a model and its training loop are often pasted apart."""
    if not report.code:
        return tree
    text = _SEPARATOR.join(block.strip("\n") for block in report.code) + "\n"
    return tree.with_files({PASTED: text.encode(errors="replace")})


def corrected_code(finding: Finding) -> str | None:
    """The pasted blocks that the fix changes, as they are afterwards."""
    if finding.fix is None or any(change.path != PASTED for change in finding.fix.changes):
        return None
    change = finding.fix.changes[0]
    before, after = (data.decode(errors="replace").split(_SEPARATOR) for data in (change.before, change.after))
    return "\n\n".join(block.strip("\n") for block in after if block not in before)

"""The real command line over an analysis that knows one fault, so that a test can choose the answer."""

import difflib
import os
from dataclasses import replace

import bot.doctor
from bot.cli import main
from bot.model.diagnosis import Diagnosis, FileChange, Replay, Verdict
from tests.render.samples import FINDING, FIX, REVIEW


def diagnose(report, tree, *, replay=False, errors=None):
    if not report.detected:
        return Diagnosis(Verdict.NOT_DETECTED, report)
    before = tree.read("models/net.py")
    after = before.replace(b"out += x", b"out = out + x")
    if before == after:
        return Diagnosis(Verdict.UNLOCATED, report)
    lines = [source.decode(errors="surrogateescape").splitlines(keepends=True) for source in (before, after)]
    fix = replace(
        REVIEW if "TOY_REVIEW" in os.environ else FIX,
        diff="".join(difflib.unified_diff(*lines, "a/models/net.py", "b/models/net.py")),
        changes=(FileChange("models/net.py", before, after),),
    )
    finding = replace(FINDING, fix=fix, replay=Replay("confirmed", "It raised.") if replay else None)
    return Diagnosis(Verdict(os.environ.get("TOY_VERDICT", "located")), report, (finding,))


if __name__ == "__main__":
    bot.doctor.diagnose = diagnose
    main()

"""Diagnoses built by hand, so that these tests do not depend on the analysis."""

from dataclasses import replace

from bot.model.diagnosis import Diagnosis, Facts, FileChange, Finding, Fix, PastedCause, Place, Verdict
from bot.model.kinds import Strategy
from bot.model.report import ErrorMessage, Report

MESSAGE = (
    "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: "
    "[torch.FloatTensor [8, 64]], which is output 0 of ReluBackward0, is at version 1; expected version 0 instead.\n"
)
SOURCE = b"""\
class Block(nn.Module):
    def forward(self, x):
        out = self.relu(self.fc(x))
        out += x
        return out
"""
FIXED = SOURCE.replace(b"out += x", b"out = out + x")
DIFF = """\
--- a/models/net.py
+++ b/models/net.py
@@ -3,3 +3,3 @@
         out = self.relu(self.fc(x))
-        out += x
+        out = out + x
         return out
"""
REPORT = Report(ErrorMessage("float32", "cpu", (8, 64), "ReluBackward0", False, 0, 1, 0), torch="1.10.1")


def place(line, path="models/net.py", source=SOURCE, function="Block.forward"):
    lines = source.decode().splitlines()
    before, after = lines[max(line - 3, 0) : line - 1], lines[line : line + 2]
    return Place(path, line, line, function, lines[line - 1], tuple(before), tuple(after))


FIX = Fix(
    "safe", Strategy.OUT_OF_PLACE, "Compute a new tensor.", (), DIFF, (FileChange("models/net.py", SOURCE, FIXED),)
)
REVIEW = replace(FIX, safety="review", caveats=("The critic no longer gets the actor's gradient.",))
FINDING = Finding(
    "write-after-activation",
    write=place(4),
    saved_at=place(3),
    facts=Facts("relu", "output", "+=", (1, 10)),
    clues=("the node `ReluBackward0` matches",),
    fix=FIX,
)


def located(**changes):
    return Diagnosis(Verdict.LOCATED, REPORT, (replace(FINDING, **changes),))


def in_every_verdict(finding=FINDING, corrected=None, **common):
    pasted = replace(
        finding, write=replace(finding.write, path="<report>"), saved_at=replace(finding.saved_at, path="<report>")
    )
    parts = {
        Verdict.LOCATED: {"findings": (finding,)},
        Verdict.SUSPECTS: {"findings": (finding,) * 3},
        Verdict.IN_REPORT: {"pasted": PastedCause(pasted, corrected or FIXED.decode())},
        Verdict.ALREADY_FIXED: {"findings": (finding,), "faulty_release": "v1.1", "fixed_in": "v1.2"},
        Verdict.UNLOCATED: {"rule": finding.rule},
    }
    return {verdict: Diagnosis(verdict, **{"report": REPORT, **own, **common}) for verdict, own in parts.items()}


def permalink(path, line, end_line):
    return f"https://github.example/o/r/blob/abc/{path}#L{line}"

"""A diagnosis, or a rule, on a terminal or in a pipe."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from bot.model.diagnosis import Diagnosis, Explanation, Facts, Finding, Place, Verdict
from bot.model.kinds import Error
from bot.model.outcomes import Outcome
from bot.model.report import PASTED
from bot.render import wording
from bot.render.escape import code, one_line, visible
from bot.render.page import Page, styled
from bot.rulebook.rule import Rule
from bot.rulebook.rules import explain

_MAX_FRAME_LINES = 8
_MAX_CODE_WIDTH = 200
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def print_diagnosis(
    diagnosis: Diagnosis, console: Console | None = None, *, suggest_apply: bool = False, traced_here: bool = False
) -> None:
    page = Page(console)
    if diagnosis.excluded:
        page.heading("not-detected", f"the report is about {diagnosis.error}, which --errors leaves out.", "bold")
        return
    if not diagnosis.report.detected:
        page.heading("not-detected", "this is not PyTorch's in-place modification error, or a related one.", "bold")
        hint = "Screenshots cannot be read. " if diagnosis.report.has_screenshot else ""
        page.say(f'{hint}The report must contain the message "... modified by an inplace operation" as text.')
        page.say("`inplace-doctor rules` lists the related errors.")
        return
    findings = wording.blamed(diagnosis)
    if not findings:
        _print_unlocated(page, diagnosis)
    elif diagnosis.verdict is Verdict.SUSPECTS:
        page.heading("suspects", "reading the source did not settle which line causes this.", "bold yellow")
        page.say(wording.error_name(diagnosis))
        page.say(wording.where_else(diagnosis))
        own, shared = wording.advice_for_suspects(findings, diagnosis.report.tried)
        for number, (finding, advice) in enumerate(zip(findings, own, strict=True), 1):
            page.heading(f"suspect {number}", _claim(finding, "may overwrite"), "bold yellow")
            _print_finding(page, finding, diagnosis, advice)
        for heading, advice in shared:
            page.say(f"**{heading}:** {advice.cause} {advice.change}")
        _print_tracer(page)
    else:
        _print_cause(page, findings[0], diagnosis)
    page.listing("What was run", wording.what_ran(findings, traced_here=traced_here))
    page.listing("This answer is partial", map(wording.sentence, diagnosis.limits))
    page.listing("Could not read", (Text(one_line(f"{path}: {reason}")) for path, reason in diagnosis.unreadable))
    if suggest_apply and diagnosis.verdict is Verdict.LOCATED and findings and findings[0].fix:
        page.say("Run again with `--apply` to write the fix.")


def print_finding(finding: Finding, console: Console | None = None) -> None:
    """One finding by itself: its code frames, cause and fix."""
    page = Page(console)
    page.heading(finding.rule, _claim(finding), "bold red")
    page.say(wording.error_name(finding))
    advice = wording.advice_for(finding)
    _print_frames(page, finding, advice)
    _print_fix(page, finding, advice)


def print_explanation(explanation: Explanation, console: Console | None = None) -> None:
    page, ruling, finding = Page(console), explanation.ruling, explanation.finding
    style = {Outcome.CONFIRMED: "bold red", Outcome.REFUTED: "bold green"}.get(ruling.outcome, "bold yellow")
    page.heading(ruling.outcome.value, one_line(f"{explanation.path}:{explanation.line}"), style)
    page.say(wording.sentence(ruling.reason))
    if finding:
        page.say(wording.error_name(finding))
        advice = wording.advice_for(finding)
        _print_frames(page, finding, advice)
        page.listing("Predicted message", [Text(one_line(explanation.predicted or ""))])
        if explanation.fits is not None:
            page.say(f"**That {'is compatible with' if explanation.fits else 'differs from'} the reported message.**")
        _print_fix(page, finding, advice)
        page.listing("What matched", map(wording.sentence, finding.clues))
        page.listing("What speaks against it", map(wording.sentence, finding.against))
        called = (
            [f"Some script calls {code(finding.if_called)}, and trains on its result."] if finding.if_called else []
        )
        page.listing("What was assumed", [*called, *map(wording.sentence, finding.guesses)])
    gaps = (f"{gap.path}{f':{gap.line}' * bool(gap.line)}: {gap.detail}".removeprefix(": ") for gap in ruling.gaps)
    page.listing("What could not be seen", (Text(one_line(gap)) for gap in gaps))


def print_rules(rules: Iterable[Rule], console: Console | None = None) -> None:
    page, listed = Page(console), list(rules)
    width = max((len(rule.id) for rule in listed), default=0)
    for error in Error:
        own = [rule for rule in listed if rule.kind.error is error]
        rows = [Text.assemble("  ", (rule.id.ljust(width + 2), "bold"), styled(rule.title)) for rule in own]
        page.block([Text(f"{error}: {wording.ERROR_NAMES[error]}", "bold cyan"), *rows] if rows else [])
    page.say("`inplace-doctor rules ID` explains one, with examples.")


def print_rule(rule: Rule, console: Console | None = None) -> None:
    page, text = Page(console), explain(rule.id, Facts())
    page.heading(rule.id, rule.title, "bold")
    page.say(text.cause)
    page.say(f"**What to change:** {text.change}")
    page.say(f"**Torch versions ({rule.torch}):** {text.why_now}")
    for heading, program in (("This fails", rule.broken), ("This works", rule.fixed)):
        page.say(f"**{heading}:**")
        page.block(Text(f"    {line}".rstrip()) for line in program.splitlines())
    page.listing("References", map(Text, rule.references))


def _print_cause(page: Page, finding: Finding, diagnosis: Diagnosis) -> None:
    if diagnosis.verdict is Verdict.ALREADY_FIXED:
        fixed = f"in {one_line(diagnosis.fixed_in)}" if diagnosis.fixed_in else "in the current code"
        page.heading("already-fixed", f"this is fixed {fixed}.", "bold green")
        page.say(wording.release_advice(diagnosis))
        page.heading(f"in {one_line(diagnosis.faulty_release or 'an earlier release')}", _claim(finding), "bold")
        page.say(wording.error_name(diagnosis))
    else:
        page.heading(diagnosis.verdict.value, _claim(finding), "bold red")
        page.say(wording.error_name(diagnosis))
        page.say(wording.otherwise(finding))
    _print_finding(page, finding, diagnosis, wording.advice_for(finding, diagnosis.report.tried))


def _print_finding(page: Page, finding: Finding, diagnosis: Diagnosis, advice: wording.Advice) -> None:
    page.say(wording.doubts(finding))
    _print_frames(page, finding, advice)
    if diagnosis.verdict is not Verdict.ALREADY_FIXED:
        _print_fix(page, finding, advice, diagnosis.pasted.corrected if diagnosis.pasted else None)
    if diagnosis.verdict is not Verdict.SUSPECTS:
        page.say(advice.why_now)
    page.listing("The same fault elsewhere", (Text(_where(place)) for place in finding.twins))
    page.listing("What matched", map(wording.sentence, finding.clues))
    page.listing("What was assumed", map(wording.sentence, finding.guesses))


def _print_unlocated(page: Page, diagnosis: Diagnosis) -> None:
    advice = wording.general_advice(diagnosis)
    page.heading("unlocated", "no line in this repository could be tied to this error.", "bold yellow")
    page.say(wording.error_name(diagnosis))
    summary, reasons = wording.searched(diagnosis)
    page.say(f"{summary} {wording.where_else(diagnosis)}".strip())
    page.listing("The commonest reasons", reasons)
    page.say(f"{advice.cause} {advice.change}")
    _print_tracer(page)
    page.say(advice.why_now)


def _print_tracer(page: Page) -> None:
    page.say("**To find the line**, run your own command under the tracer:")
    page.block([Text("    inplace-doctor trace -- python train.py ARGS", "cyan")])


def _print_frames(page: Page, finding: Finding, advice: wording.Advice) -> None:
    does = wording.roles(finding)
    page.say(wording.in_package(finding, lambda place: code(_where(place))))
    if finding.origin:
        page.block(_frame(finding.origin, does.origin if does else "set up here", "yellow"))
    is_both = finding.saved_at == finding.write and not finding.save_is_callers
    if finding.saved_at and not is_both:
        page.block(_frame(finding.saved_at, "handed in here" if finding.save_is_callers else "saved here", "blue"))
    if finding.dependency and finding.dependency.called_at:
        page.block(_frame(finding.dependency.called_at, "calls the package", "yellow"))
    page.block(_frame(finding.write, does.line if does else f"{'saved and ' * is_both}overwritten here", "red"))
    page.say(advice.cause)
    page.listing("The same run would then fail on", (Text(_where(place)) for place in finding.also))


def _print_fix(page: Page, finding: Finding, advice: wording.Advice, corrected: str | None = None) -> None:
    fix = finding.fix
    if fix:
        page.say(f"**{wording.fix_heading(finding)} ({fix.safety}):** {wording.sentence(fix.summary)}")
    elif advice.change:
        page.say(f"**What to change:** {advice.change}")
    if corrected:
        page.block(Text(f"    {line}") for line in _lines(corrected))
    elif fix:
        _print_diff(page, fix.diff)
    elif finding.no_fix_reason:
        page.say(f"No patch is offered. {wording.sentence(finding.no_fix_reason)}")
    page.listing("Before you apply it", map(wording.sentence, fix.caveats if fix else ()))
    if dependency := finding.dependency:
        page.say("**To send upstream:** " * bool(dependency.upstream) + wording.upstream(dependency))
        if dependency.upstream:
            _print_diff(page, dependency.upstream.diff)
            page.listing("Before you send it", map(wording.sentence, dependency.upstream.caveats))


def _print_diff(page: Page, diff: str) -> None:
    page.block(Text(f"    {line}", _DIFF_STYLES.get(line[:1], "")) for line in _lines(diff))


def _claim(finding: Finding, verb: str = "overwrites") -> str:
    start = f"if your script calls {one_line(finding.if_called)}, " if finding.if_called else ""
    if wording.roles(finding) and verb != "overwrites":
        return start + wording.suspicion(finding, _where)
    if finding.saved_at is None or finding.save_is_callers:
        return start + wording.claim(finding, _where)
    return f"{start}{_where(finding.write)} {verb} a tensor saved at {_where(finding.saved_at)}"


def _where(place: Place) -> str:
    return f"line {place.line} of the pasted code" if place.path == PASTED else one_line(place.path + place.position)


def _lines(text: str) -> list[str]:
    return [visible(line.removesuffix("\r")).expandtabs(4) for line in text.removesuffix("\n").split("\n")]


def _frame(place: Place, label: str, colour: str) -> list[Text]:
    """Numbered source lines. The marks say all that the colours do."""
    if not place.code:  # a package that was not read
        return [Text.assemble("  ", (_where(place), "bold"), f" in {one_line(place.function)}: ", (label, colour))]
    marked = _lines(place.code)
    after = place.after if len(marked) <= _MAX_FRAME_LINES else ()
    marked = marked[:_MAX_FRAME_LINES]
    context = [[one_line(line.rstrip("\r\n").expandtabs(4), 10_000) for line in side] for side in (place.before, after)]
    rows = textwrap.dedent("\n".join([*context[0], *marked, *context[1]])).split("\n")
    line = place.cell[1] if place.cell else place.line
    first, last = line - len(place.before), line + len(marked) - 1
    width = len(str(first + len(rows)))
    frame = [Text.assemble("  ", (_where(place), "bold"), (f" in {one_line(place.function)}", "dim"))]
    for number, row in enumerate(rows, first):
        row = row if len(row) <= _MAX_CODE_WIDTH else f"{row[:_MAX_CODE_WIDTH]}..."
        if line <= number <= last:
            frame.append(Text.assemble((f"  > {number:>{width}} | ", f"bold {colour}"), (row, "bold")))
        else:
            frame.append(Text(f"    {number:>{width}} | {row}".rstrip(), "dim"))
        if number == last:
            code = Text(row.strip())
            underline = " " * (len(row) - len(row.lstrip())) + "^" * max(code.cell_len, 1)
            frame.append(Text.assemble((f"    {'':>{width}} | ", "dim"), (f"{underline} {label}", f"bold {colour}")))
    return frame

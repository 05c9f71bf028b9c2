"""The sentences that the comment, the pull request and the terminal share. They are Markdown."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bot.model.diagnosis import Dependency, Diagnosis, Finding, Place, Verdict
from bot.model.kinds import Error
from bot.model.outcomes import Coverage, Outcome
from bot.model.report import Report
from bot.render.escape import code, prose
from bot.rulebook.rule import Explanation, Roles
from bot.rulebook.rules import explain, load_rules, rule_for_report

# How a rule's text would recommend each thing that a reporter can have tried.
_RECOMMENDS = {
    "anomaly-mode": r"anomaly",
    "downgrade": r"downgrad",
    "inplace-false": r"inplace=False|\b(?:remove|drop|no) `inplace",
    "retain-graph": r"retain_graph",
    "clone": r"\bclon(?:e|ing)",
}


ERROR_NAMES = {
    Error.OVERWRITTEN_SAVE: "a write to a tensor that was saved for backward",
    Error.SECOND_BACKWARD: "a second backward through one graph",
    Error.LEAF_WRITE: "an in-place write to a leaf tensor",
    Error.VIEW_WRITE: "an in-place write to a restricted view",
    Error.INFERENCE_TENSOR: "a use of an inference tensor outside inference mode",
    Error.OVERLAPPING_WRITE: "a write to overlapping memory",
}
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_AGAINST_DOWNGRADING = re.compile(r"downgrad|every version", re.IGNORECASE)
_OUTCOMES = {
    Outcome.REFUTED: "ruled out",
    Outcome.CONFIRMED: "able to fail, but not as reported",
    Outcome.LATENT: "dependent on the caller",
    Outcome.UNKNOWN: "not settled",
    Outcome.UNCHECKED: "not checked",
}
CHECKED = {
    Outcome.CONFIRMED: "confirmed, it can fail",
    Outcome.LATENT: "latent, it depends on the caller",
    Outcome.REFUTED: "refuted",
    Outcome.UNKNOWN: "unknown, reading did not settle it",
    Outcome.UNCHECKED: "unknown, reading did not settle it",
    Outcome.NOT_A_WRITE: "not a write",
}
_MOST_REASONS = 2
_SHELL_WORD = re.compile(r"[\w./=:,+-]+", re.ASCII)  # means nothing more to any shell
_LONGEST_COMMAND = 300
_NEEDS_NO_WRITE = (Error.SECOND_BACKWARD, Error.INFERENCE_TENSOR)
_TRACED_CAUSE = "The package changes a tensor in place after autograd has saved it, so `backward()` finds other values."
_WAY_ROUND = (
    "Until the package is mended, work round it where you call it. If it writes to an argument, hand it a `.clone()`. "
    "If it has an `inplace` option, pass `inplace=False`."
)
_UNMATCHED = (
    "It raises this error, but no detail of the report could be matched to it, so yours may be another. "
    "The full traceback would tell."
)
_NO_WAY_ROUND = "The package has to finish each `backward()` before it steps. Look for a later release, or report it."


class Advice(NamedTuple):
    cause: str
    change: str  # empty when the reporter has tried all of it
    why_now: str


def blamed(diagnosis: Diagnosis) -> tuple[Finding, ...]:
    """The findings to show, best first."""
    if diagnosis.verdict is Verdict.IN_REPORT and diagnosis.pasted:
        return (diagnosis.pasted.finding,)
    return diagnosis.findings[: 3 if diagnosis.verdict is Verdict.SUSPECTS else 1]


def advice_for(finding: Finding, tried: frozenset[str] = frozenset(), *, likely: bool = False) -> Advice:
    text = explain(finding.rule, finding.facts, likely=likely)
    if not is_overwritten_save(finding):
        return _neighbour_advice(text, tried)
    if finding.dependency:  # a rule's advice is for whoever can edit the write
        change = _NO_WAY_ROUND if finding.facts.writer == "step()" else without_tried(_WAY_ROUND, tried)
        is_read = finding.facts.writer is not None
        return Advice(text.cause, change, text.why_now) if is_read else Advice(_TRACED_CAUSE, change, "")
    return Advice(text.cause, without_tried(text.change, tried), text.why_now)


def advice_for_suspects(
    findings: Sequence[Finding], tried: frozenset[str]
) -> tuple[list[Advice], list[tuple[str, Advice]]]:
    """What is left to say of each, and what several share, with a heading that names them."""
    every = [advice_for(finding, tried, likely=True) for finding in findings]
    every = [one._replace(change="") if finding.fix else one for finding, one in zip(findings, every, strict=True)]
    own, shared = list(every), dict[tuple[int, ...], Advice]()
    for part in ("cause", "change"):
        texts = [getattr(advice, part) for advice in every]
        for index, text in enumerate(texts):
            numbers = tuple(number for number, other in enumerate(texts, 1) if other == text)
            if text and len(numbers) > 1:
                own[index] = own[index]._replace(**{part: ""})
                shared[numbers] = shared.get(numbers, Advice("", "", ""))._replace(**{part: text})
    return own, [
        ("For each suspect" if len(numbers) == len(every) else f"For suspects {numbers[0]} and {numbers[1]}", advice)
        for numbers, advice in shared.items()
    ]


def general_advice(diagnosis: Diagnosis) -> Advice:
    """What the message alone allows us to say."""
    # The text without a rule is about saves, and an answer that an internal error cut short has no rule.
    fallback = None if diagnosis.rule or is_overwritten_save(diagnosis) else rule_for_report(diagnosis.report)
    text = explain(fallback.id if fallback else diagnosis.rule, diagnosis.facts, likely=True)
    if not is_overwritten_save(diagnosis):
        return _neighbour_advice(text, diagnosis.report.tried)
    return Advice(text.cause, without_tried(text.change, diagnosis.report.tried), text.why_now)


def _neighbour_advice(text: Explanation, tried: frozenset[str]) -> Advice:
    """Only the first sentence lists free alternatives. Conditions and warnings stay, and so does the only cure."""
    first, *warnings = _SENTENCE_END.split(text.change)
    untried = first if " if " in first else without_tried(first, tried) or first
    why_now = [
        one for one in _SENTENCE_END.split(text.why_now) if "downgrade" in tried or not _AGAINST_DOWNGRADING.search(one)
    ]
    return Advice(text.cause, " ".join([untried, *warnings]), " ".join(why_now))


def without_tried(change: str, tried: frozenset[str]) -> str:
    """The advice, less each alternative that the reporter has tried."""
    patterns = [pattern for name, pattern in _RECOMMENDS.items() if name in tried]
    if not patterns:
        return change
    stale = re.compile("|".join(patterns), re.IGNORECASE)
    kept = []
    for text in _SENTENCE_END.split(change):
        if not stale.search(text):
            kept.append(text)
            continue
        goal, colon, _ = text.partition(": ")
        options = [goal] if colon else text.removesuffix(".").split(", or ")
        if rest := ", or ".join(option for option in options if not stale.search(option)):
            kept.append(f"{rest[0].upper()}{rest[1:]}.")
    return " ".join(kept)


def is_overwritten_save(answer: Diagnosis | Finding) -> bool:
    return answer.error is Error.OVERWRITTEN_SAVE


def roles(finding: Finding) -> Roles | None:
    """None for an overwritten save."""
    return None if is_overwritten_save(finding) else load_rules()[finding.rule].roles


def error_name(answer: Diagnosis | Finding) -> str:
    """A sentence, for any error but the overwritten save."""
    if answer.error is None or is_overwritten_save(answer):
        return ""
    return f"The error is {ERROR_NAMES[answer.error]} (`{answer.error}`)."


def assurance(finding: Finding) -> str:
    """What a safe fix promises. Most of the other errors leave no earlier values to compare with."""
    if is_overwritten_save(finding):
        return "Forward values and intended gradients stay the same."
    return "It gives the intended values and gradients."


def what_the_tracer_names(diagnosis: Diagnosis) -> str:
    if diagnosis.error is Error.SECOND_BACKWARD:
        return "the earlier `backward()` and the line that carries or shares its graph"
    if is_overwritten_save(diagnosis):
        return "the line that saved the tensor and every line that overwrote it"
    return "the line that fails and the line that made its tensor"


def failing_command(report: Report) -> str:
    """The reporter's command, or else their script. People paste it into a shell, so it has plain words only."""
    outermost = [frame.path for frame in report.backward_frames[:1] if frame.function == "<module>"]
    started = [path.rpartition("/")[2] for path in outermost]
    # People give the command that works beside the one that fails.
    commands = sorted(filter(None, report.commands), key=lambda one: one[0].rpartition("/")[2] not in started)
    scripts = [(path.rpartition("/")[2] if re.match(r"/|\w:", path) else path,) for path in outermost]
    for script, *arguments in (*commands[:1], *scripts):
        runner = {"py": "python", "sh": "bash"}.get(script.rpartition(".")[2])
        words = [script, *arguments]
        is_plain = all(map(_SHELL_WORD.fullmatch, words)) and not script.startswith("-")
        if runner and is_plain and len(" ".join(words)) <= _LONGEST_COMMAND:
            return " ".join([runner, *words])
    return "python train.py"


def searched(diagnosis: Diagnosis) -> tuple[str, list[str]]:
    """The accounting of writes, for an error that a write causes."""
    return ("", []) if diagnosis.error in _NEEDS_NO_WRITE else accounting(diagnosis.coverage, bool(diagnosis.withdrawn))


def where_else(diagnosis: Diagnosis) -> str:
    cause = "write" if is_overwritten_save(diagnosis) else "cause"
    if diagnosis.outside:
        return f"The traceback runs through code that is not in the repository, so the {cause} may be there."
    if diagnosis.report.own_changes:
        return f"The {cause} may be in your own changes."
    coverage = diagnosis.coverage
    is_all_clear = not diagnosis.findings and 0 < coverage.writes == coverage.count(Outcome.REFUTED)
    return f"The {cause} may be in an installed package, or in another revision than the one read." * is_all_clear


def claim(finding: Finding, link: Callable[[Place], str]) -> str:
    """What the line does, without a full stop."""
    if does := roles(finding):
        return f"{link(finding.write)} {does.line}"
    if finding.saved_at is None:
        return f"{link(finding.write)} causes this error"
    if finding.save_is_callers:
        return f"{link(finding.write)} overwrites its argument, which the caller may have saved for the backward pass"
    return f"{link(finding.write)} overwrites a tensor that {link(finding.saved_at)} saved for the backward pass"


def release(dependency: Dependency) -> str:
    return f"{dependency.package.name} {dependency.package.version or ''}".strip()


def in_package(finding: Finding, link: Callable[[Place], str]) -> str:
    """Whose line the write is, if not the repository's."""
    if finding.dependency is None:
        return ""
    called_at = finding.dependency.called_at
    caller = f", which is called from {link(called_at)}" if called_at else ""
    noun = "write" if is_overwritten_save(finding) else "line"
    return f"The {noun} is in the installed package {code(release(finding.dependency))}{caller}."


def fix_heading(finding: Finding) -> str:
    return "Way round it in your code" if finding.dependency else "Fix"


def upstream(dependency: Dependency) -> str:
    """What goes with the patch for the package, or stands in its place."""
    if dependency.upstream:
        scope = f"This patch is for {code(release(dependency))}, and is never applied here."
        return f"{sentence(dependency.upstream.summary)} {scope}"
    reason = dependency.no_upstream_reason
    return f"There is no patch to send upstream. {sentence(reason)}" if reason else ""


def suspicion(finding: Finding, link: Callable[[Place], str]) -> str:
    if does := roles(finding):
        return f"{link(finding.write)} may be the line that {does.line}"
    if finding.saved_at is None or finding.save_is_callers:
        return claim(finding, link).replace(" causes ", " may cause ")
    return f"{link(finding.write)} may overwrite a tensor saved at {link(finding.saved_at)}"


def condition(finding: Finding) -> str:
    """The start of a sentence, where the reporter's script is not shown."""
    return f"If your script calls {code(finding.if_called)}, " if finding.if_called else ""


def otherwise(finding: Finding) -> str:
    """What is left where a condition does not hold, or where nothing could be compared."""
    if finding.is_unmatched and not finding.if_called:
        return _UNMATCHED
    if finding.if_called and not is_overwritten_save(finding):
        return "If it does not, the cause is somewhere else."
    return "If it does not, the write is somewhere else: `inplace-doctor trace` finds it." * bool(finding.if_called)


def doubts(finding: Finding) -> str:
    """What keeps a suspect from being the answer."""
    needs = f"It fails only if {' and '.join(finding.needs)}." if finding.needs[finding.save_is_callers :] else ""
    against = f"Against it: {'; '.join(finding.against)}." if finding.against else ""
    return f"{needs} {against}".strip()


def accounting(coverage: Coverage, has_withdrawn: bool = False) -> tuple[str, list[str]]:
    """What was ruled out and what could not be seen: a sentence, and the commonest reasons."""
    if not coverage.writes:
        return "", []
    phrases = _OUTCOMES | (
        {Outcome.CONFIRMED: "able to fail, but withdrawn or not as reported"} if has_withdrawn else {}
    )
    counts = [(coverage.count(outcome), outcome, phrase) for outcome, phrase in phrases.items()]
    lines = "1 line may" if coverage.writes == 1 else f"{coverage.writes:,} lines may"
    parts = ", ".join(f"{count:,} {phrase}" for count, _, phrase in counts if count)
    reasons = [
        f"{count:,} {phrase}: {reason}."
        for _, outcome, phrase in counts
        for reason, count in coverage.reasons(outcome)[:_MOST_REASONS]
    ]
    return f"{lines} write in place here: {parts}.", reasons


def sentence(text: str) -> str:
    """One of the analysis's phrases as a whole sentence."""
    text = prose(text)
    first = text.partition(" ")[0]
    if first.isalpha() and first.islower() and first != "torch":
        text = text[0].upper() + text[1:]
    return text if not text or text[-1] in ".!?" else f"{text}."


def what_ran(findings: tuple[Finding, ...], *, traced_here: bool = False) -> list[str]:
    """Exactly what was run and what was only read."""
    if traced_here:
        return ["Your command ran under the tracer. The patch comes from reading the source, and was not run."]
    read = "The source was read, not run. " if findings else ""
    lines = [f"{read}No code from the repository or the report was executed."]
    for number, finding in enumerate(findings, 1):
        label = f"Suspect {number}: " if len(findings) > 1 else ""
        lines += [label + line for line in _checks(finding)]
    if findings and not any(finding.replay for finding in findings):
        lines.append("Nothing was replayed on torch.")
    return lines


def _checks(finding: Finding) -> list[str]:
    lines = []
    if finding.traced_only:
        seen = "Its lines exist in the source, but" if finding.write.code else "The package was not read, and"
        lines.append(f"This rests on a pasted trace. {seen} the run cannot be verified.")
    if replay := finding.replay:
        outcome = {
            "confirmed": "A replay confirmed the fault.",
            "contradicted": "A replay **contradicted** this reading.",
            "not-applicable": "A replay on torch could not check this op chain.",
        }[replay.status]
        scope = "That checks the op chain, not that the repository executes it."
        parts = [outcome, sentence(replay.detail), "" if replay.status == "not-applicable" else scope]
        lines.append(" ".join(filter(None, parts)))
    return lines


def release_advice(diagnosis: Diagnosis) -> str:
    if diagnosis.fixed_in:
        return "If you run an older release or checkout, update it."
    return "No release that was checked has the fix yet, so install from the default branch."

"""The rule library: which rule covers a fault or a bare message, and what that rule says."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from bot.bundled import bundled
from bot.model.diagnosis import Facts
from bot.model.kinds import Kind
from bot.model.report import Report
from bot.model.versions import parse_version
from bot.rulebook.files import SECTIONS, RuleError, read_rules, read_sections
from bot.rulebook.rule import Explanation, Rule

if TYPE_CHECKING:
    from jinja2 import Environment

__all__ = ["Explanation", "Rule", "RuleError", "explain", "load_rules", "rule_for", "rule_for_report"]


def load_rules(*, validate: bool = False) -> Mapping[str, Rule]:
    """Every rule by id, in the order of `Kind`. Raises `RuleError` on a faulty rule folder.

    `validate` holds every file to the schema too, which the tests and `inplace-doctor rules` do and a diagnosis skips.
    """
    return _rules_in(bundled("rules"), validate)


def rule_for(kind: Kind, facts: Facts | None = None, report: Report | None = None) -> Rule:
    """The most specific rule of this kind whose conditions hold. Every kind has a rule without conditions."""
    fitting = [rule for rule in load_rules().values() if rule.kind == kind and _applies(rule, facts or Facts(), report)]
    return max(fitting, key=lambda rule: (rule.when.count, -len(rule.when.savers) - len(rule.when.writers)))


def rule_for_report(report: Report) -> Rule | None:
    """The rule that the message alone points to, or None when it fits none, or several equally well."""
    version = parse_version(report.torch)
    fitting = [
        (pattern.conditions, rule)
        for rule in load_rules().values()
        if rule.torch.admits(version)
        for pattern in rule.signature
        if not pattern.shared and pattern.fits(report)
    ]
    most = max((conditions for conditions, _ in fitting), default=0)
    best = {rule for conditions, rule in fitting if conditions == most}
    if report.error is not None and report.error.wordings:  # the error is known, so its commonest cause will do
        own = [rule for rule in load_rules().values() if rule.kind.error is report.error.kind]
        return next((rule for rule in own if rule in best), own[0])
    if len(best) == 1:
        return best.pop()
    kinds = {rule.kind for rule in best}
    return rule_for(kinds.pop()) if len(kinds) == 1 else None


def explain(rule_id: str | None, facts: Facts, *, likely: bool = False) -> Explanation:
    """A rule's text filled with `facts`; None gives the general text.

    The cause is worded as likely, not certain, when `likely` is set or `facts` names no writer.
    """
    from jinja2 import TemplateError

    root, rules = bundled("rules"), load_rules()
    if rule_id is not None and rule_id not in rules:
        raise RuleError(f"there is no rule {rule_id!r}; the rules are {', '.join(rules)}")
    path = root / "general.md" if rule_id is None else rules[rule_id].folder / "explain.md"
    values = vars(facts) | {"likely": likely or facts.writer is None}
    parts = []
    for heading in SECTIONS:
        try:
            text = " ".join(_environment(root).get_template(f"{path}#{heading}").render(values).split())
        except TemplateError as error:
            raise RuleError(f"{path}: {heading}: {error}") from error
        parts.append(text[:1].upper() + text[1:])
    return Explanation(*parts)


def _applies(rule: Rule, facts: Facts, report: Report | None) -> bool:
    when = rule.when
    if not when.count:
        return True
    return (
        rule.torch.admits(facts.torch or parse_version(report.torch if report else None))
        and (not when.savers or facts.saver in when.savers)
        and (not when.writers or facts.writer in when.writers)
        and (not when.signature or (report is not None and rule.fits(report)))
    )


@cache
def _rules_in(root: Path, validate: bool) -> Mapping[str, Rule]:
    return MappingProxyType(read_rules(root, validate=validate))


@cache
def _environment(root: Path) -> Environment:
    from jinja2 import Environment, FileSystemLoader, FunctionLoader, StrictUndefined

    from bot.template_cache import template_cache

    def source_of(name: str) -> str:
        """A file under `root`, or one section of an explanation, named `PATH#HEADING`."""
        path, _, heading = name.rpartition("#")
        if heading not in SECTIONS:
            return FileSystemLoader(root).get_source(environment, name)[0]
        return '{% import "phrases.md" as say with context %}' + read_sections(Path(path))[SECTIONS.index(heading)]

    # The output is Markdown and `Facts` holds only our own words, so there is nothing to escape.
    environment = Environment(
        loader=FunctionLoader(source_of), undefined=StrictUndefined, autoescape=False, bytecode_cache=template_cache()
    )
    return environment

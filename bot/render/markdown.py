"""The issue comment and the pull request's text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

import jinja2

from bot.model.diagnosis import Diagnosis, Explanation, Finding, Place
from bot.model.kinds import Error
from bot.model.packages import is_installed
from bot.model.report import PASTED, Report
from bot.render import escape, wording
from bot.template_cache import template_cache

Permalink = Callable[[str, int, int], str]  # path, first line, last line

# GitHub refuses more than 65,536 characters, and the App adds its marker.
MAX_LENGTH = 60_000
_MAX_CHECK_LENGTH = 10_000
_MAX_URL = 1_000
_EXCERPT_LINES = 4
_TITLES = {
    Error.OVERWRITTEN_SAVE: "Fix in-place modification error",
    Error.SECOND_BACKWARD: "Fix second backward through a freed graph",
    Error.LEAF_WRITE: "Fix in-place write to a leaf tensor",
    Error.VIEW_WRITE: "Fix in-place write to a restricted view",
    Error.INFERENCE_TENSOR: "Fix use of an inference tensor",
    Error.OVERLAPPING_WRITE: "Fix write to overlapping memory",
}


class _Room(NamedTuple):
    """How much of each open-ended part a text may show."""

    items: int
    block: int  # characters of a diff or of corrected code


_ROOMS = (_Room(10, 20_000), _Room(3, 6_000), _Room(1, 1_500), _Room(0, 0))


def render_comment(
    diagnosis: Diagnosis,
    permalink: Permalink | None = None,
    *,
    notes: Sequence[str] = (),
    tracer_url: str | None = None,
    tracer_needs_login: bool = False,
) -> str:
    """The comment, without the App's marker; empty when the report is about no error that is answered.

    `notes` are the App's own Markdown sentences. `tracer_url` is where the tracer's one file is served.
    For `already-fixed`, `permalink` must point into `diagnosis.faulty_release`.
    """
    if diagnosis.excluded or not diagnosis.report.detected:
        return ""
    findings = wording.blamed(diagnosis)
    return _render(
        diagnosis.verdict.value if findings else "unlocated",
        _Links(permalink),
        diagnosis=diagnosis,
        findings=findings,
        tried=diagnosis.report.tried,
        notes=notes,
        tracer_url=tracer_url and escape.url(tracer_url),
        tracer_needs_login=tracer_needs_login,
    )


def render_line_check(
    explanation: Explanation, permalink: Permalink, tried: frozenset[str], notes: Sequence[str] = ()
) -> str:
    """What `explain` says, to stand below an answer."""
    place = Place(explanation.path, explanation.line, explanation.line, "", "")
    values = {"explanation": explanation, "place": place, "tried": tried, "notes": notes}
    return _render("line-check", _Links(permalink), _MAX_CHECK_LENGTH, **values)


def name_of(place: Place) -> str:
    """As an answer's first sentence has it, less the link."""
    return _Links(None)(place)


def render_nothing_to_read(report: Report) -> str:
    """The answer to `/diagnose` in a thread without the error's text."""
    return _render("nothing-to-read", _Links(None), report=report)


def render_pull_request(finding: Finding, permalink: Permalink | None = None) -> tuple[str, str]:
    """The title and body. A squash merge makes them a commit message, where code spans protect nothing."""
    name = PurePosixPath(finding.write.path).name
    where = f" in {name}" if re.fullmatch(r"[A-Za-z0-9_.]{1,40}", name) else ""
    body = _render("pull-request", _Links(permalink, quote_paths=True), finding=finding, findings=(finding,))
    return _TITLES[finding.error] + where, body


class _Links(NamedTuple):
    permalink: Permalink | None
    quote_paths: bool = False

    def __call__(self, place: Place) -> str:
        if place.path == PASTED:
            return f"line {place.line}"
        path = quote(place.path, errors="backslashreplace") if self.quote_paths else place.path
        label = escape.code(path + place.position)
        if is_installed(place.path):
            return label
        address = escape.url(self.permalink(place.path, place.line, place.end_line)) if self.permalink else ""
        return f"[{label}]({address})" if 0 < len(address) <= _MAX_URL else label


def _render(name: str, link: _Links, limit: int = MAX_LENGTH, /, **values: object) -> str:
    template = _environment().get_template(f"{name}.md.j2")
    for room in _ROOMS:
        text = template.render(link=link, room=room, **values).strip() + "\n"
        if len(text) <= limit:
            break
    return text


def _excerpt(finding: Finding) -> str:
    """The save and the write as one short block of code."""
    leads = "leads to the step" if finding.facts.writer == "step()" else "sets up the write"
    roles = [(finding.origin, leads), (finding.saved_at, "saves it"), (finding.write, "overwrites it")]
    if does := wording.roles(finding):
        roles = [(finding.origin, does.origin), (finding.write, does.line)]
    elif finding.save_is_callers:
        roles[1] = (finding.saved_at, "is handed it")
    elif finding.saved_at and (finding.saved_at.path, finding.saved_at.line) == (
        finding.write.path,
        finding.write.line,
    ):
        roles[1:] = [(finding.write, "saves it and overwrites it")]
    if finding.dependency and (call := finding.dependency.called_at):
        shown = {(place.path, place.line) for place, _ in roles if place}
        roles[-1:-1] = [(call, "calls the package")] * ((call.path, call.line) not in shown)
    lines = []
    for place, role in roles:
        if place and place.code:
            name = "line " if place.path == PASTED else f"{escape.one_line(PurePosixPath(place.path).name, 80)}:"
            code = textwrap.dedent(place.code.replace("\r\n", "\n")).strip("\n").split("\n")
            lines.append(f"# {name}{place.line} {role}")
            lines += [line if len(line) <= 160 else f"{line[:159]}…" for line in code[:_EXCERPT_LINES]]
            lines += ["    ..."] * (len(code) > _EXCERPT_LINES)
    return escape.fence("\n".join(lines), "python") if lines else ""


def _fenced_within(text: str, language: str, limit: int) -> str:
    """The whole block or nothing: half a patch is worse than none."""
    block = escape.fence(text, language) if len(text) <= limit else ""
    return block if len(block) <= limit else ""


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=template_cache(),
    )
    environment.filters.update(
        code=escape.code,
        sentence=wording.sentence,
        excerpt=_excerpt,
        fenced_within=_fenced_within,
    )
    environment.tests["verbatim"] = lambda text: escape.inert(text) == text
    environment.globals.update(wording=wording, pasted=PASTED)
    return environment

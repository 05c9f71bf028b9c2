"""`inplace-doctor diagnose`: the App's answer, without posting it."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.environment import EnvironmentOption, find_environment
from bot.cli.errors import ErrorsOption, chosen_errors
from bot.cli.output import Progress, fail, notice, write

if TYPE_CHECKING:
    from bot.model.diagnosis import Diagnosis
    from bot.render.markdown import Permalink


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    DIFF = "diff"


def diagnose(
    issue: Annotated[
        str, typer.Argument(metavar="ISSUE", help="A file with the error, - for stdin, an issue URL, or owner/name#N.")
    ],
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The issue's title.")] = None,
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The source. Default: the issue's repository, or else the current folder."),
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.TEXT,
    replay: Annotated[bool, typer.Option("--replay", help="Check the op chain on the installed torch.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Write the fix of a located cause to the files.")] = False,
    env: EnvironmentOption = None,
    errors: ErrorsOption = None,
) -> None:
    """Find the line behind an error report. Never writes to GitHub."""
    from importlib.util import find_spec

    from bot.cli.examine import UnusableInput, examine, remote_issue

    wanted = chosen_errors(errors)
    if replay and find_spec("torch") is None:
        fail("--replay needs torch, which is not installed. Install it, or leave out --replay.")
    if apply and repo is None and remote_issue(issue):
        fail("--apply needs a checkout to write to. Name it with --repo.")
    environment = find_environment(env)
    try:
        with Progress() as progress:
            diagnosis, permalink = examine(
                issue, title, repo, replay=replay, progress=progress, environment=environment, errors=wanted
            )
    except UnusableInput as error:
        fail(str(error))
    if diagnosis.excluded and output is not Format.TEXT:
        notice(f"The report is about {diagnosis.error}, which --errors leaves out.")
    try:
        _show(diagnosis, permalink, output, suggest_apply=not apply and (repo is not None or not remote_issue(issue)))
    except (BrokenPipeError, SystemExit):  # rich exits when the reader, such as `head`, has had enough
        if not apply:
            raise
    if apply:
        _apply(diagnosis, repo or Path())


def _show(diagnosis: Diagnosis, permalink: Permalink | None, output: Format, *, suggest_apply: bool) -> None:
    if output is Format.JSON:
        from bot.render.json import render_json

        write(render_json(diagnosis, permalink))
    elif output is Format.MARKDOWN:
        from bot.render.markdown import render_comment

        write(render_comment(diagnosis, permalink))
        if not diagnosis.report.detected:
            notice("No comment: the report does not contain the in-place modification error or a related one.")
    elif output is Format.TEXT:
        from bot.render.terminal import print_diagnosis

        print_diagnosis(diagnosis, suggest_apply=suggest_apply)
    elif reason := _why_no_patch(diagnosis):
        notice(f"No diff: {reason}")
    elif fix := diagnosis.findings[0].fix:
        write(fix.diff)
        _mention_review(diagnosis)


def _apply(diagnosis: Diagnosis, root: Path) -> None:
    from bot.cli.apply import ApplyError, apply_changes

    if reason := _why_no_patch(diagnosis):
        notice(f"Nothing was changed: {reason}")
    elif fix := diagnosis.findings[0].fix:
        try:
            apply_changes(root, fix.changes)
        except ApplyError as error:
            fail(str(error))
        notice(f"Patched {', '.join(change.path for change in fix.changes)}.")
        _mention_review(diagnosis)


def _why_no_patch(diagnosis: Diagnosis) -> str | None:
    if diagnosis.verdict != "located" or not diagnosis.findings:
        return f"the verdict is {diagnosis.verdict}, and only a located cause is patched."
    finding = diagnosis.findings[0]
    return None if finding.fix else f"the cause is located, but has no patch. {finding.no_fix_reason or ''}".strip()


def _mention_review(diagnosis: Diagnosis) -> None:
    fix = diagnosis.findings[0].fix
    if fix and fix.safety == "review":
        notice("This fix needs review before you train with it.")
        for caveat in fix.caveats:
            notice(f"- {caveat}")

"""`inplace-doctor scan`: the writes that would raise the error, found before anyone runs into them."""

from __future__ import annotations

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.output import Progress, fail, notice, write

if TYPE_CHECKING:
    from bot.model.scan import Scan
    from bot.scan.project import Project
    from bot.source import SourceTree

FOUND = 1


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


def scan(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Files or folders of one project. Default: the current folder."),
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.TEXT,
    torch: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="The torch to judge by, such as 1.13. Default: the one that the op table was measured on.",
        ),
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Write the safe fixes to the files.")] = False,
    unproven: Annotated[
        bool, typer.Option("--unproven", help="Also list paths that no default or shipped config is known to take.")
    ] = False,
) -> None:
    """Find the writes that would fail, without a report. Exits 1 if any remain."""
    from bot.cli.apply import ApplyError, apply_changes
    from bot.model.scan import Options
    from bot.model.versions import CURRENT_TORCH
    from bot.scan.project import project_of
    from bot.scan.scanner import scan_tree
    from bot.source import SourceError

    version = CURRENT_TORCH if torch is None else _version(torch)
    try:
        project = project_of(paths or [Path()])
        with Progress() as progress:
            options = Options(version, unproven, project.paths)
            result, changes = scan_tree(_tree(project), options, fix=fix, progress=progress)
        apply_changes(project.root, changes)
    except (SourceError, ApplyError) as error:
        fail(str(error))
    _show(result, output)
    _sum_up(result, project.root, suggest_fix=not fix)
    raise typer.Exit(FOUND if result.alarms else 0)


def _version(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"v?([1-9])\.(\d{1,3})(?:[.+a-z][\w.+-]*)?", text.strip(), re.ASCII)
    if match is None:
        fail(f"--torch takes a version from 1.0 on, such as 1.13 or 2.4.1, not {text!r}.")
    return int(match[1]), int(match[2])


def _tree(project: Project) -> SourceTree:
    from bot.app.answering.config import ConfigError, load_config
    from bot.source import SourceTree

    try:
        exclude = load_config(project.root).exclude
    except ConfigError as error:  # going on could fail a build for, or rewrite, files that were meant to be left out
        fail(str(error))
    return SourceTree.from_folder(project.root, (*exclude, *project.strangers))


def _show(result: Scan, output: Format) -> None:
    if output is Format.JSON:
        from bot.render.scan_json import render_json

        write(render_json(result))
    elif output is Format.SARIF:
        from bot.render.sarif import render_sarif

        write(render_sarif(result))
    elif output is Format.GITHUB:
        from bot.render.annotations import render_annotations

        write(render_annotations(result))
    elif result.alarms:
        from bot.render.terminal import print_finding

        for alarm in result.alarms:
            print_finding(alarm.finding)
            write("\n" if alarm.is_proven else f"\n{alarm.doubt}\n\n")


def _sum_up(result: Scan, root: Path, *, suggest_fix: bool) -> None:
    for finding in result.fixed:
        notice(f"Fixed {finding.write.path}:{finding.write.line}. {finding.fix.summary if finding.fix else ''}")
    for path, reason in result.unreadable:
        notice(f"warning: could not read {path}: {reason}")
    for limit in result.limits:
        notice(f"warning: {limit}")
    if not result.files:
        notice("No Python file or notebook to scan: the paths hold none, or all are excluded.")
        return
    found = _counted(len(result.alarms), "finding") if result.alarms else "No findings"
    found += f" ({result.ignored} ignored)" if result.ignored else ""
    size = f"{_counted(result.files, 'file')}, {_counted(result.lines, 'line')}"
    notice(f"{found} in {size}, for torch {result.torch_name}.")
    if result.alarms and root != Path.cwd():
        notice(f"Paths are relative to {root}.")
    safe = sum(alarm.finding.fix is not None and alarm.finding.fix.safety == "safe" for alarm in result.alarms)
    if safe:
        advice = "Run again with --fix to write it" if suggest_fix else "It changes files that were not among the paths"
        notice(f"A safe fix exists for {safe} of them. {advice}.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

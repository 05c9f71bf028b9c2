"""`inplace-doctor scan`: the lines that would raise one of the errors, found before anyone runs into them."""

from __future__ import annotations

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.errors import ErrorsOption, chosen_errors
from bot.cli.output import Progress, fail, notice, write

if TYPE_CHECKING:
    from bot.app.answering.config import Config
    from bot.model.scan import Scan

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
    errors: ErrorsOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="REF", help="List only what is new since the work branched off this branch or commit."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="In a large project, follow only the nearest users of the paths.")
    ] = False,
) -> None:
    """Find the lines that would fail, without a report. Exits 1 if any remain."""
    from bot.cli.apply import ApplyError, apply_changes
    from bot.cli.since import branch_point, tree_at
    from bot.model.kinds import ALL_ERRORS
    from bot.model.scan import Options
    from bot.model.versions import CURRENT_TORCH
    from bot.scan.project import project_of
    from bot.scan.scanner import scan_change, scan_tree
    from bot.source import SourceError, SourceTree

    version = CURRENT_TORCH if torch is None else _version(torch)
    wanted = chosen_errors(errors)
    try:
        project = project_of(paths or [Path()])
        config = _config(project.root)
        with Progress() as progress:
            options = Options(version, unproven, project.paths, wanted if errors else config.errors, quick)
            exclude = (*config.exclude, *project.strangers)
            tree = SourceTree.from_folder(project.root, exclude)
            if since is None:
                result, changes = scan_tree(tree, options, fix=fix, progress=progress)
            else:
                commit = branch_point(project.root, since)
                old = tree_at(project.root, commit, tree, exclude)
                result, changes = scan_change(old, tree, options, commit, fix=fix, progress=progress)
        apply_changes(project.root, changes)
    except (SourceError, ApplyError) as error:
        fail(str(error))
    _show(result, output)
    _sum_up(result, project.root, suggest_fix=not fix)
    if options.errors != ALL_ERRORS:
        notice(f"The scan looked only for {', '.join(sorted(options.errors))}.")
    raise typer.Exit(FOUND if result.alarms else 0)


def _version(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"v?([1-9])\.(\d{1,3})(?:[.+a-z][\w.+-]*)?", text.strip(), re.ASCII)
    if match is None:
        fail(f"--torch takes a version from 1.0 on, such as 1.13 or 2.4.1, not {text!r}.")
    return int(match[1]), int(match[2])


def _config(root: Path) -> Config:
    from bot.app.answering.config import ConfigError, load_config

    try:
        return load_config(root)
    except ConfigError as error:  # going on could fail a build for, or rewrite, files that were meant to be left out
        fail(str(error))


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
        from bot.render.escape import one_line
        from bot.render.terminal import print_finding

        for alarm in result.alarms:
            print_finding(alarm.finding)
            if changed := alarm.changed_at:
                write(f"\nThis line fails since the change at {one_line(changed.path)}{changed.position}.\n")
            write("\n" if alarm.is_proven else f"\n{alarm.doubt}\n\n")


def _sum_up(result: Scan, root: Path, *, suggest_fix: bool) -> None:
    for finding in result.fixed:
        notice(f"Fixed {finding.write.path}:{finding.write.line}. {finding.fix.summary if finding.fix else ''}")
    for path, reason in result.unreadable:
        notice(f"warning: could not read {path}: {reason}")
    for limit in result.limits:
        notice(f"warning: {limit}")
    if not result.files and result.since is None:
        notice("No Python file or notebook to scan: the paths hold none, or all are excluded.")
        return
    noun = "finding" if result.since is None else "new finding"
    found = _counted(len(result.alarms), noun) if result.alarms else f"No {noun}s"
    found += f" ({result.ignored} ignored)" if result.ignored else ""
    size = f"{_counted(result.files, 'file')}, {_counted(result.lines, 'line')}"
    where = f"in {size}"
    if result.since is not None:
        where = f"since {result.since[:12]}, with {_counted(result.files, 'Python file')} changed"
    notice(f"{found} {where}, for torch {result.torch_name}.")
    if result.alarms and root != Path.cwd():
        notice(f"Paths are relative to {root}.")
    safe = sum(alarm.finding.fix is not None and alarm.finding.fix.safety == "safe" for alarm in result.alarms)
    if safe:
        elsewhere = "It changes files that were not among the paths: give those too"
        advice = "Run again with --fix to write it" if suggest_fix else elsewhere
        notice(f"A safe fix exists for {safe} of them. {advice}.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

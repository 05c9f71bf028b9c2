"""`inplace-doctor explain`: has one line checked."""

from __future__ import annotations

import os
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.environment import EnvironmentOption, find_environment
from bot.cli.errors import ErrorsOption, chosen_errors
from bot.cli.output import Progress, fail, notice, write

if TYPE_CHECKING:
    from bot.source import SourceTree
    from bot.source.environment import Environment


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def explain(
    place: Annotated[str, typer.Argument(metavar="PATH:LINE", help="The line that may cause the error.")],
    report: Annotated[
        str | None,
        typer.Option(metavar="ISSUE", help="An error to compare with: a file, -, an issue URL, or owner/name#N."),
    ] = None,
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="The source. Default: the current folder.")] = None,
    output: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.TEXT,
    env: EnvironmentOption = None,
    errors: ErrorsOption = None,
) -> None:
    """Check one line: whether it can fail, why, with which message, and how to mend it."""
    from bot import doctor
    from bot.cli.checkout import Checkout
    from bot.cli.examine import UnusableInput, check_folder, read_report
    from bot.source import SourceError

    match = re.fullmatch(r"(.+?)(?::|#L)0*([1-9]\d{0,8})(?::\d+)?:?", place.strip(), re.ASCII | re.DOTALL)
    if match is None:
        fail(f"expected PATH:LINE, such as model.py:42, not {place!r}.")
    wanted = chosen_errors(errors)
    environment = find_environment(env)
    try:
        check_folder(repo)
        parsed = None if report is None else read_report(report)
        tree = Checkout(repo or Path()).tree(None)
        source, path = _file_named(tree, repo or Path(), match[1], environment)
        line = int(match[2])
    except (UnusableInput, SourceError) as error:
        fail(str(error))
    if parsed is not None and not parsed.detected:
        fail(f"--report {report} does not contain the in-place modification error or a related one.")
    if parsed and parsed.error and parsed.error.kind not in wanted:
        fail(f"--report {report} is about {parsed.error.kind}, which --errors leaves out.")
    if line > (count := len(source.lines(path))):
        fail(f"{path} has {count} lines, so there is no line {line}.")
    with Progress() as progress:
        progress(f"Checking {path}:{line}")
        explanation = doctor.explain(tree, path, line, parsed, environment, errors=wanted)
    if errors:
        notice(f"The line was checked only for {', '.join(sorted(wanted))}.")
    if output is Format.JSON:
        from bot.render.json import render_explanation

        write(render_explanation(explanation))
    else:
        from bot.render.terminal import print_explanation

        print_explanation(explanation)


def _file_named(tree: SourceTree, root: Path, given: str, environment: Environment | None) -> tuple[SourceTree, str]:
    """A tree that has the file, and its path there: from the repository's root, the current folder, or a package's."""
    from bot.cli.examine import UnusableInput
    from bot.model.packages import INSTALLED, import_name
    from bot.source.selection import Allowance, Limits

    spelled = given.replace("\\", "/")
    top = os.path.realpath(root)
    for place in (root / spelled, Path(spelled)):
        path = Path(os.path.realpath(place))
        if path.is_relative_to(top) and (relative := path.relative_to(top).as_posix()) in tree.python_paths:
            return tree, relative
    if environment:
        inside = spelled.removeprefix(INSTALLED)
        inside = (environment.path_of(Path(spelled)) if os.path.exists(spelled) else None) or inside
        if import_name(inside) == "torch":
            raise UnusableInput(f"{given} is part of torch, which is not read. Name the line that calls it.")
        if location := environment.files_of(import_name(inside), Allowance(Limits())).get(inside):
            return tree.with_installed({inside: location}, environment.package_of), INSTALLED + inside
    exists = os.path.exists(root / spelled) or os.path.exists(spelled)
    problem = "is not among the Python files and notebooks that are read" if exists else "does not exist"
    raise UnusableInput(f"{given} {problem} in {root}.")

"""The environment whose packages `diagnose` and `explain` may read: the one that is named, else the active one."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.output import fail, notice

if TYPE_CHECKING:
    from bot.source.environment import Environment

EnvironmentOption = Annotated[
    Path | None,
    typer.Option(
        "--env",
        metavar="PATH",
        help="Read installed packages from this venv, conda folder, Python or site-packages. Default: the active one.",
    ),
]


def find_environment(named: Path | None) -> Environment | None:
    from bot.source import SourceError
    from bot.source.environment import Environment

    place = named or Environment.active(os.environ)
    try:
        return Environment.at(place) if place else None
    except SourceError as error:
        if named:
            fail(f"--env {error}")
        notice(f"warning: no installed packages are read, since the active environment {error}")
        return None

"""The `--errors` option."""

from __future__ import annotations

from typing import Annotated

import typer

from bot.cli.output import fail
from bot.model.kinds import ALL_ERRORS, Error

ErrorsOption = Annotated[
    list[str] | None,
    typer.Option("--errors", metavar="NAME,...", help=f"Only these errors, of: {', '.join(Error)}."),
]


def chosen_errors(given: list[str] | None) -> frozenset[Error]:
    names = [name.strip() for value in given or () for name in value.split(",")]
    for name in names:
        if name not in ALL_ERRORS:
            fail(f"--errors: there is no error {name!r}. The errors are {', '.join(Error)}.")
    return frozenset(map(Error, names)) or ALL_ERRORS

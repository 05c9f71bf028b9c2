"""The table of commands."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from bot import __version__

# Each command is the function of its own name in this module of bot.cli.
_COMMANDS = {
    "diagnose": "diagnose",
    "explain": "explain",
    "scan": "scan",
    "trace": "trace",
    "backlog": "backlog",
    "rules": "rules",
    **dict.fromkeys(("serve", "worker", "setup", "check", "receive", "jobs"), "server"),
}
# What follows the first plain argument belongs to the user's own command.
_PASS_THROUGH = {"allow_interspersed_args": False}


def build_app(wanted: Sequence[str] = ()) -> typer.Typer:
    """The application with only the `wanted` commands, or with all of them if it names none."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,  # plain help needs no import of Rich
        pretty_exceptions_enable=False,  # they can print local variables, and so tokens
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in [name for name in wanted if name in _COMMANDS] or _COMMANDS:
        command = getattr(import_module(f"bot.cli.{_COMMANDS[name]}"), name)
        app.command(name, context_settings=_PASS_THROUGH if name == "trace" else None)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"inplace-doctor {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Finds the line behind PyTorch's "modified by an inplace operation" and related errors, and patches it."""

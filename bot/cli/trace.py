"""`inplace-doctor trace`: runs the user's command, and names the save and the writes when torch raises."""

from __future__ import annotations

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.output import Progress, fail, notice

if TYPE_CHECKING:
    from bot.trace.agent import Fault


class Mechanism(StrEnum):
    AUTO = "auto"
    CALLS = "calls"
    LINES = "lines"


def trace(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Your own command, such as: python train.py ARGS")
    ],
    mechanism: Annotated[
        Mechanism, typer.Option(help="Watch torch's calls (recent torch only) or your program's lines.")
    ] = Mechanism.AUTO,
    fix: Annotated[bool, typer.Option("--fix", help="Rerun the command to prove a patch, then write it.")] = False,
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --fix: optimizer steps beyond the failure (default 3).")
    ] = None,
) -> None:
    """Run a command and catch the overwriting line as it executes."""
    if fix or steps:
        from bot.cli.mend import mend

        mend(command, mechanism.value, steps) if fix else fail("--steps needs --fix.")
    from bot.internal_errors import raise_if_strict
    from bot.trace import agent

    root = Path.cwd()
    try:
        outcome = agent.run(command, mechanism.value)
    except OSError as error:
        message, status = agent.start_failure(command, error)
        notice(message)
        raise typer.Exit(status) from None
    # All on stderr, since stdout belongs to the command.
    for fault in outcome.faults:
        print("", agent.format_stacks(fault), "", sep="\n", file=sys.stderr)
        try:
            _print_rule_and_patch(fault, root)
        except Exception as error:  # the run may have taken hours: its block and its status must survive
            raise_if_strict(error)
            notice(f"No patch, since the source could not be analysed: {type(error).__name__}: {error}")
        finally:
            print("", agent.format_invitation(fault, str(root)), sep="\n", file=sys.stderr)
    if not outcome.faults:
        notice(agent.format_no_fault(outcome))
    agent.exit_like(outcome.status)


def _print_rule_and_patch(fault: Fault, root: Path) -> None:
    from rich.console import Console

    from bot import doctor
    from bot.cli.checkout import Checkout
    from bot.model.diagnosis import Verdict
    from bot.render.terminal import print_diagnosis
    from bot.report import parse_report
    from bot.source.environment import Environment
    from bot.trace.agent import format_block

    with Progress() as progress:
        progress("Reading the source for a patch")
        tree = Checkout(root).tree(None)
        diagnosis = doctor.diagnose(parse_report(format_block(fault, str(root))), tree)
        # The command's own packages, which need not be those of the active environment.
        if folders := [Path(site.package.folder) for site in (*fault.writes, fault.saved) if site and site.package]:
            diagnosis = doctor.follow_into_packages(diagnosis, tree, Environment(folders))
    if diagnosis.verdict is Verdict.LOCATED:
        print_diagnosis(diagnosis, Console(stderr=True), traced_here=True)
        return
    # The other verdicts are guesses that end in advice to run the tracer.
    notice("No patch: the trace could not be tied to a line of the source in this folder.")
    if diagnosis.rule:
        notice(f"`inplace-doctor rules {diagnosis.rule}` explains the kind of fault that fits the message.")

"""`inplace-doctor trace --fix`: from the crash to a patch that the user's own run has borne out."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Final, NoReturn

import typer
from rich.console import Console
from rich.text import Text

from bot.cli.apply import ApplyError, apply_changes
from bot.cli.checkout import Checkout
from bot.cli.output import Progress, fail, notice, write
from bot.fixes.diff import unified_diff
from bot.model.diagnosis import Fix
from bot.render.escape import one_line
from bot.render.page import Page
from bot.source import SourceError, SourceTree
from bot.trace import agent
from bot.trace.candidates import Candidate, candidates_for, own_lines
from bot.trace.mending import MOST_RUNS, FileEdited, Mended, Mender
from bot.trace.proof import Result
from bot.trace.record import Record
from bot.trace.rerun import CannotStart, Rerunner, Setup, last_lines

DEFAULT_STEPS: Final = 3
_NOT_MENDED: Final = 1
_UNCHANGED: Final = "No file was changed."
_SHOWN_LINES: Final = 12
_HEADINGS: Final = {
    Result.IDENTICAL: ("verified", "identical to the reference run.", "bold green"),
    Result.AS_DESCRIBED: (
        "verified",
        "different from the reference run, as the `review` caveat describes.",
        "bold yellow",
    ),
    Result.TRAINS_ON: ("verified", "the run trains on past the error.", "bold yellow"),
    Result.NOT_COMPARABLE: ("not verified", "not comparable with a reference run.", "bold red"),
}


class _Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


class _Session:
    """Shows what the search for a patch does. All on stderr; stdout gets only the final diff."""

    def __init__(self, rerunner: Rerunner) -> None:
        self._rerunner, self._root = rerunner, rerunner.root

    def run(self, label: str, setup: Setup) -> Record:
        notice(f"Run {self._rerunner.runs + 1}: {label}")
        with Progress() as progress:
            return self._rerunner.run(setup, lambda steps: progress(f"running, {steps} optimizer steps so far"))

    def found(self, fault: agent.Fault, tree: SourceTree) -> None:
        notice(f"  {agent.headline(fault)}")
        for verb, site in (("saved", fault.saved), *(("written", one) for one in fault.writes[:3]), *fault.marks):
            if site and site.stack:
                own = own_lines(site.stack[-1:], tree, self._root)
                path, line = own[0] if own else site.stack[-1][:2]
                code = "".join(tree.lines(path)[line - 1 : line]).strip() if own else "(not this folder's source)"
                _indented([f"{verb} at {path}:{line}: {code}"])
        _indented(fault.notes)

    def candidates(self, fault: agent.Fault, tree: SourceTree) -> Iterator[Candidate]:
        found = candidates_for(fault, tree, self._root, notice)
        while True:
            with Progress() as progress:
                progress("Reading the source for a patch")
                candidate = next(found, None)
            if candidate is None:
                return
            yield candidate

    def trying(self, fix: Fix) -> None:
        notice(f"Trying: {fix.summary}")
        lines = fix.diff.splitlines()
        _indented([line for line in lines if line[:1] in "+-" and line[:4] not in ("+++ ", "--- ")][:_SHOWN_LINES])

    def rejected(self, reason: str, run: Record) -> None:
        _indented([f"rejected: {reason}", f"its output: {run.log}"])


def _indented(lines: Sequence[str]) -> None:
    for line in lines:
        print("  " + one_line(line, 500), file=sys.stderr)


def _explain_no_fault(first: Record) -> None:
    if first.trouble:
        _indented(last_lines(first.log, _SHOWN_LINES))
    if not first.traced and not first.trouble:
        notice(agent.format_no_fault(agent.Run(first.status, [], traced=False)))
    elif first.failures or first.faults:
        notice("The command raised the error, but the run could not be recorded. Try `trace` without --fix.")
    elif first.trouble:
        notice(f"Nothing to fix: the command did not raise the in-place error. It {first.trouble}")
    else:
        notice(
            "Nothing to fix: the command ended without the in-place error. Its random seeds were fixed for this run."
        )


def _report(mended: Mended, page: Page) -> None:
    page.heading(*_HEADINGS[mended.judgement.result])
    page.block([Text(one_line(mended.judgement.detail, 6_000))])
    for fix in mended.fixes:
        page.say(f"**Fix ({fix.safety}):** {fix.summary}")
    page.listing("Caveats", dict.fromkeys(caveat for fix in mended.fixes for caveat in fix.caveats))


def _offer(diff: str, folder: Path) -> None:
    file = folder / "patch.diff"
    file.write_bytes(diff.encode("utf-8", "surrogateescape"))
    notice(f"To apply the patch yourself: patch -p1 < {shlex.quote(str(file))}")


def _mend(rerunner: Rerunner) -> bool:
    """Returns whether it wrote a patch."""
    session, root = _Session(rerunner), rerunner.root
    first = session.run("tracing the command as it is", Setup())
    if not (first.faults and first.failures):
        _explain_no_fault(first)
        return False
    mender = Mender(rerunner, Checkout(root).tree(None), session.candidates, session)
    mended = mender.mend(first)
    print(file=sys.stderr)
    if mended is None:
        print(agent.format_invitation(first.faults[0], str(root)), end="\n\n", file=sys.stderr)
        limit = f" It stopped at the limit of {MOST_RUNS} runs." if rerunner.runs >= MOST_RUNS else ""
        tried = f"each one tried was rejected ({mender.attempts} in all).{limit}"
        notice(f"No verified patch: {tried if mender.attempts else 'none was found in the source of this folder.'}")
        return False
    _report(mended, Page(Console(stderr=True)))
    print(file=sys.stderr)
    diff = unified_diff(mended.changes)
    write(diff)
    if mended.judgement.result is Result.NOT_COMPARABLE:
        _offer(diff, rerunner.folder)
        return False
    for number in _endings():
        signal.signal(number, signal.SIG_IGN)  # from here on, the status has to match the files
    try:
        apply_changes(root, mended.changes)
    except ApplyError as error:
        _offer(diff, rerunner.folder)
        fail(str(error))
    notice(f"Patched {', '.join(change.path for change in mended.changes)}.")
    return True


def _endings() -> list[signal.Signals]:
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]


@contextmanager
def _interruptible() -> Iterator[None]:
    def interrupt(number: int, _: object) -> None:
        raise _Interrupted(number)

    previous = {n: signal.signal(n, interrupt) for n in _endings() if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def mend(command: Sequence[str], mechanism: str, steps: int | None) -> NoReturn:
    if os.name != "posix":
        fail("--fix needs Linux, macOS or WSL.")
    steps = steps or DEFAULT_STEPS
    notice(
        f"This will run your command several times, each time up to {steps} optimizer step{'s' * (steps > 1)} beyond "
        "the failure. Whatever the command does itself, such as writing checkpoints or logs, happens each time. "
        "Your source is changed only at the end, and only by a patch that the runs have borne out."
    )
    folder = Path(tempfile.mkdtemp(prefix="inplace-doctor-fix-"))
    status = _NOT_MENDED
    try:
        with _interruptible():
            status = 0 if _mend(Rerunner(command, Path.cwd(), folder, steps, mechanism)) else _NOT_MENDED
    except CannotStart as error:
        shutil.rmtree(folder)
        notice(str(error))
        raise typer.Exit(error.status) from None
    except SourceError as error:
        notice(f"error: {error}")
    except FileEdited as error:
        notice(f"Stopped, since {error} was edited meanwhile. Run this again.")
    except _Interrupted as interruption:
        notice(f"Interrupted. {_UNCHANGED} The output of the runs is in {folder}")
        agent.exit_like(-interruption.number)
    if status:
        notice(f"{_UNCHANGED} The output of the runs is in {folder}")
    else:
        shutil.rmtree(folder, ignore_errors=True)
    raise typer.Exit(status)

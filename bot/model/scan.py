"""What a scan is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass

from bot.model.diagnosis import Finding, Place
from bot.model.kinds import Error
from bot.model.versions import CURRENT_TORCH, Version


@dataclass(frozen=True)
class Options:
    torch: Version = CURRENT_TORCH
    unproven: bool = False  # also list the paths that rest on an assumption
    paths: tuple[str, ...] = ("",)  # files and folders, relative to the root; "" is all of it
    errors: frozenset[Error] = frozenset(Error)
    quick: bool = False  # in a large project, follow only the nearest users of the paths

    def covers(self, path: str) -> bool:
        return any(not given or path == given or path.startswith(f"{given}/") for given in self.paths)


@dataclass(frozen=True)
class Alarm:
    finding: Finding
    is_proven: bool
    changed_at: Place | None = None  # the changed line that makes an old one fail

    @property
    def doubt(self) -> str:
        return "" if self.is_proven else f"Unproven. It assumes that {'; '.join(self.finding.guesses)}."


@dataclass(frozen=True)
class Scan:
    torch: Version
    alarms: tuple[Alarm, ...]  # in the order of their files and lines
    files: int
    lines: int
    ignored: int = 0  # silenced by a comment
    fixed: tuple[Finding, ...] = ()
    unreadable: tuple[tuple[str, str], ...] = ()
    limits: tuple[str, ...] = ()
    since: str | None = None  # the commit that was compared with; `files` and `lines` then count the changed files

    @property
    def torch_name(self) -> str:
        return f"{self.torch[0]}.{self.torch[1]}"

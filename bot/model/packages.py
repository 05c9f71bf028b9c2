"""Installed packages, as plain data."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Final

INSTALLED: Final = "site-packages/"  # the folder under which a package's files are read, which no repository has
_ENVIRONMENT: Final = re.compile(r"(?i)(?:.*/)?(?:site|dist)-packages/(?:[^/]*\.egg/)?(.+)")


@dataclass(frozen=True)
class Package:
    name: str  # of the distribution, or else as it is imported: never trusted
    version: str | None = None


def is_installed(path: str) -> bool:
    """For a path of a source tree or of a finding."""
    return path.startswith(INSTALLED)


def path_in_package(printed: str) -> str | None:
    """ "timm/layers/mlp.py" for a frame in any environment, and None for a frame in none."""
    match = _ENVIRONMENT.fullmatch(printed)
    return match[1] if match else None


def import_name(path: str) -> str:
    """ "timm" for "timm/layers/mlp.py", and "six" for "six.py"."""
    return path.partition("/")[0].removesuffix(".py")

"""The command lines in a repository's shell scripts."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import dropwhile, pairwise

from bot.source import SourceTree


@lru_cache(maxsize=1)
def shipped_commands(tree: SourceTree) -> list[tuple[str, ...]]:
    scripts = [path for path in tree.paths if path.endswith(".sh")][:200]
    return list(dict.fromkeys(command for path in scripts for command in commands_in(tree.text(path))))


@lru_cache(maxsize=1)
def shipped_options(tree: SourceTree) -> dict[str, dict[str, None]]:
    """The values that they give to each flag."""
    options: dict[str, dict[str, None]] = {}
    for command in shipped_commands(tree):
        for word, following in pairwise((*command, "")):
            flag, _, value = word.partition("=")
            if flag.startswith("--") and "$" not in (value or following):
                options.setdefault(flag, {})[value or following] = None
    return options


def commands_in(shell_script: str) -> list[tuple[str, ...]]:
    """Its Python command lines, from the script's name on."""
    lines = (line.split() for line in re.sub(r"\\\r?\n|['\"]", " ", shell_script).splitlines() if ".py" in line)
    commands = (tuple(dropwhile(lambda word: not word.endswith(".py"), words)) for words in lines if words[0][0] != "#")
    return [command for command in commands if command][:20]

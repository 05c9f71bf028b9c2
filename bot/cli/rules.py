"""`inplace-doctor rules`: the causes that are recognised."""

from __future__ import annotations

from typing import Annotated

import typer

from bot.cli.output import fail
from bot.rulebook.files import RuleError


def rules(
    rule_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The rule to explain, with examples.")] = None,
) -> None:
    """List the known causes of each error, or explain one."""
    from difflib import get_close_matches

    from bot.render.terminal import print_rule, print_rules
    from bot.rulebook.rules import load_rules

    try:
        known = load_rules(validate=True)
    except RuleError as error:
        fail(str(error))
    if rule_id is None:
        print_rules(known.values())
    elif rule_id in known:
        print_rule(known[rule_id])
    else:
        close = [name for name in known if rule_id in name] or get_close_matches(rule_id, known, n=1)
        hint = f"Did you mean {' or '.join(close)}?" if close else "`inplace-doctor rules` lists them."
        fail(f"there is no rule {rule_id!r}. {hint}")

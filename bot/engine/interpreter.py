"""Joins the parts of the engine into a machine that can run."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Final

from bot import limits
from bot.engine import builtins, calls, expressions, generators, iteration, objects, statements, types
from bot.engine.guards import OutOfBudget
from bot.engine.machine import Finished, Machine
from bot.internal_errors import gap_for
from bot.model.gaps import Gap, GapKind

_PROVIDERS: Final = (builtins, iteration, types)  # importing them fills the table of built-ins


class Interpreter(Machine):
    evaluate = expressions.evaluate
    run_block = statements.run_block
    assign = statements.assign
    call = calls.call
    get_attribute = objects.get_attribute

    def run(self, program: Callable[[], object]) -> bool:
        """Whether it got to its end. If not, the record has a gap that says why."""
        sys.setrecursionlimit(max(sys.getrecursionlimit(), limits.HOST_RECURSION))
        path = self.imported.script
        try:
            program()
        except Finished:
            pass
        except OutOfBudget:
            self.record.gaps[Gap(GapKind.LIMIT, "the step budget of one run was used up", path)] = None
            return False
        except Exception as error:
            self.record.gaps[gap_for(error, path)] = None
            return False
        finally:
            self.guards.most_work = math.inf
            generators.close_all(self)
        return True

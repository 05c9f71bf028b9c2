"""Builds edits from the syntax tree of one file."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Final

from bot.fixes.edits import Edit, Position, Unfit, index_of
from bot.fixes.syntax import (
    FUNCTIONS,
    SIMPLE_STATEMENTS,
    Located,
    bindings,
    can_be_plain,
    dotted,
    end_of,
    in_scope,
    start_of,
)
from bot.source import SourceTree

ATOMS: Final = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


class Editor:
    def __init__(self, tree: SourceTree, path: str) -> None:
        module = tree.parse(path)
        if module is None:
            raise Unfit
        self.path, self.module, self.lines = path, module, tree.lines(path)

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.module) for child in ast.iter_child_nodes(node)}

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def outwards(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node, then all that enclose it."""
        current: ast.AST | None = node
        while current is not None:
            yield current
            current = self.parent(current)

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next((outer for outer in self.outwards(node) if isinstance(outer, FUNCTIONS)), self.module)

    def block_of(self, statement: ast.AST) -> list[ast.stmt]:
        parent = self.parent(statement)
        for field in ("body", "orelse", "finalbody"):
            block = getattr(parent, field, None)
            if isinstance(block, list) and statement in block:
                return block
        raise Unfit

    def within(self, block: list[ast.stmt], node: ast.AST) -> ast.stmt | None:
        """The statement of the block that holds the node."""
        return next((outer for outer in self.outwards(node) if isinstance(outer, ast.stmt) and outer in block), None)

    def siblings(self, first: ast.stmt, second: ast.stmt) -> tuple[ast.stmt, ast.stmt]:
        """The two statements of one block that hold these two."""
        for outer in self.outwards(first):
            if isinstance(outer, ast.stmt) and (other := self.within(self.block_of(outer), second)):
                if other is outer:
                    break
                return outer, other
        raise Unfit

    @cached_property
    def imports_torch(self) -> bool:
        imports = (node for node in in_scope(self.module) if isinstance(node, ast.Import))
        return any(one.name.split(".")[0] == "torch" and not one.asname for node in imports for one in node.names)

    @cached_property
    def step(self) -> str:
        """One level of indentation."""
        blocks = (node for node in self.module.body if isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.For, ast.If)))
        return next((indent for node in blocks if (indent := self.indent(node.body[0]))), "    ")

    def may_be_plain(self, node: ast.expr, within: ast.AST | None = None) -> bool:
        """Whether this variable is ever given None or a number, on which a tensor's method would fail."""
        name = dotted(node)
        scope = within or (self.scope_of(node) if isinstance(node, ast.Name) else self.module)
        return name is not None and any(given == name and can_be_plain(value) for given, value in bindings(scope))

    def between(self, start: Position, end: Position) -> str:
        lines = self.lines[start[0] - 1 : end[0]]
        lines[-1] = lines[-1][: index_of(lines[-1], end[1])]
        lines[0] = lines[0][index_of(self.lines[start[0] - 1], start[1]) :]
        return "\n".join(lines)

    def text(self, node: Located) -> str:
        return self.between(start_of(node), end_of(node))

    def find(self, token: str, start: Position, end: Position) -> Position:
        """Where a token first stands in a gap between two nodes, which can hold comments but no strings."""
        for offset, line in enumerate(self.between(start, end).split("\n")):
            if (column := line.partition("#")[0].find(token)) >= 0:
                return start[0] + offset, column + (0 if offset else start[1])
        raise Unfit

    def insert(self, position: Position, text: str) -> Edit:
        return Edit(self.path, position, position, text)

    def replace(self, node: Located, text: str) -> Edit:
        return Edit(self.path, start_of(node), end_of(node), text)

    def call_on(self, node: ast.expr, method: str) -> list[Edit]:
        if isinstance(node, ATOMS):
            return [self.insert(end_of(node), f".{method}()")]
        return [self.insert(start_of(node), "("), self.insert(end_of(node), f").{method}()")]

    def add_keyword(self, call: ast.Call, text: str) -> Edit:
        arguments: list[Located] = [*call.args, *call.keywords]
        line, column = end_of(call)
        if not arguments:
            return self.insert((line, column - 1), text)
        last = max(arguments, key=end_of)
        gap = re.sub(r"#.*", "", self.between(end_of(last), (line, column - 1)))
        if isinstance(last, ast.GeneratorExp):
            raise Unfit
        if ")" in gap:  # the last argument is in brackets of its own
            return self.insert((line, column - 1), f" {text}" if "," in gap else f", {text}")
        if isinstance(last, ast.keyword) and last.arg is None:  # Python 2 allows nothing after `**options`
            return self.insert(start_of(last), f"{text}, ")
        if self._starts_line(last) and "#" not in self.lines[end_of(last)[0] - 1]:
            return self.insert(end_of(last), f",\n{self.indent(last)}{text}")
        return self.insert(end_of(last), f", {text}")

    def drop_argument(self, call: ast.Call, argument: ast.expr | ast.keyword) -> Edit | None:
        """None where a comment or a bracket is in the way."""
        arguments: list[Located] = sorted([*call.args, *call.keywords], key=start_of)
        position = arguments.index(argument)
        if position:
            start, end, expected = end_of(arguments[position - 1]), end_of(argument), ","
            gap = self.between(start, start_of(argument))
        else:
            line, column = end_of(call)
            end, expected = (start_of(arguments[1]), ",") if arguments[1:] else ((line, column - 1), "")
            start, gap = start_of(argument), self.between(end_of(argument), end)
        return Edit(self.path, start, end, "") if gap.strip() == expected else None

    def indent(self, node: Located) -> str:
        line = self.lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    def _starts_line(self, node: Located) -> bool:
        return not self.between((node.lineno, 0), start_of(node)).strip()

    def _line_end(self, node: Located) -> Position:
        line = end_of(node)[0]
        return line, len(self.lines[line - 1].encode("utf-8", "replace"))

    def _owns_lines(self, statement: ast.stmt) -> bool:
        rest = self.between(end_of(statement), self._line_end(statement)).strip(" \t;")
        is_elif = self.between(start_of(statement), self._line_end(statement)).startswith("elif ")
        return self._starts_line(statement) and rest[:1] in ("", "#") and not is_elif

    def _inline(self, statement: ast.stmt, lines: Sequence[str]) -> str:
        if not isinstance(statement, SIMPLE_STATEMENTS) or len(lines) > 1 or "#" in lines[0]:
            raise Unfit
        return lines[0]

    def before(self, statement: ast.stmt, lines: Sequence[str]) -> Edit:
        """Puts lines of code, which are given without indentation, before a statement."""
        if not self._owns_lines(statement):
            return self.insert(start_of(statement), f"{self._inline(statement, lines)}; ")
        indent = self.indent(statement)
        return self.insert((statement.lineno, 0), "".join(f"{line and indent}{line}\n" for line in lines))

    def after(self, statement: ast.stmt, lines: Sequence[str]) -> Edit:
        if not self._owns_lines(statement):
            return self.insert(end_of(statement), f"; {self._inline(statement, lines)}")
        indent = self.indent(statement)
        return self.insert(self._line_end(statement), "".join(f"\n{line and indent}{line}" for line in lines))

    def copy(self, statement: ast.stmt) -> list[str]:
        """A statement's lines, with their comments and without its indentation."""
        strings = (part for part in ast.walk(statement) if isinstance(part, ast.Constant | ast.JoinedStr))
        if not self._owns_lines(statement) or any(part.lineno != part.end_lineno for part in strings):
            raise Unfit
        indent = self.indent(statement)
        return [line.removeprefix(indent) for line in self.lines[statement.lineno - 1 : end_of(statement)[0]]]

    def cut(self, statement: ast.stmt) -> tuple[Edit, list[str]]:
        """Removes a statement, and returns its lines. A comment that heads nothing else goes with it."""
        lines, first, last = self.copy(statement), statement.lineno, end_of(statement)[0]
        block = self.block_of(statement)
        position = block.index(statement)
        if position and not "".join(self.lines[last : last + 1]).strip():
            while first - 1 > end_of(block[position - 1])[0] and self.lines[first - 2].strip():
                first -= 1
                lines.insert(0, self.lines[first - 1].strip())
            if not self.lines[first - 2].strip() and last < len(self.lines):
                last += 1
        return Edit(self.path, (first, 0), (last + 1, 0), ""), lines

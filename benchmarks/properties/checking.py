"""Checks writes as `explain` does, without scripts and patches."""

from bot.autograd.context import Context
from bot.search.index import ruling_by_syntax
from bot.search.queue import Guide, Search


class Checker:
    def __init__(self, tree):
        self.search = Search(tree, Context(), Guide())

    def writes(self):
        """Those that need a run, outside the tests."""
        search = self.search
        paths = (path for path in search.tree.python_paths if not search.outline.is_test(path))
        return [one for path in paths for one in search.ledger.writes_in(path).values() if not ruling_by_syntax(one)]

    def ruling(self, path, line):
        search = self.search
        write = search.ledger.writes_in(path)[line]
        search.add_check(0.0, write)
        search.drain()
        if search.steps > 200_000:
            search.forget_runs()
        return search.ledger.ruling(write)


def hidden_by_more_code(tree, writes):
    """Of the writes that their file alone confirms, how many there are, and those that the whole leaves open."""
    whole, shown, hidden = Checker(tree), 0, []
    for path in dict.fromkeys(write.path for write in writes):
        alone = Checker(type(tree).from_files({path: tree.read(path)}))
        for write in (one for one in writes if one.path == path):
            if alone.ruling(path, write.line).outcome == "confirmed":
                shown += 1
                ruling = whole.ruling(path, write.line)
                hidden += [(write, ruling)] * (ruling.outcome not in ("confirmed", "refuted"))
    return shown, hidden

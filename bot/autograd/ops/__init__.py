"""What each torch op saves, aliases and writes, by release and device. See docs/internals/op-table.md."""

from bot.autograd.ops.nodes import node_stem, spell
from bot.autograd.ops.table import Op, lookup, op_names, probed_releases

__all__ = ["Op", "lookup", "node_stem", "op_names", "probed_releases", "spell"]

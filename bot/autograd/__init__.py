"""Autograd's bookkeeping, plugged into the engine: tensors, the op table, modules, optimizers and libraries."""

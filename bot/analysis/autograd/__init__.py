"""Tensors, modules and optimizers, and the bookkeeping that autograd does for them."""

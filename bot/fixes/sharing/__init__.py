"""Proves that nothing else can see a tensor's memory, on every path through the code and not only the one that ran.

The run tells only what each call calls and which values are tensors. Whatever is not understood holds the tensor.
"""

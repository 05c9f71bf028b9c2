"""Abstract Python: values, guards, statements, calls and imports. Libraries plug in through `Hooks`."""

"""Python itself: statements, expressions, calls, objects and containers."""

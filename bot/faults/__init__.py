"""One checker for each of torch's errors: from a trace to its faults."""

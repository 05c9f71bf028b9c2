"""From a report, faults and rules to a ranked diagnosis."""

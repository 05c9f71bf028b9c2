"""From a report, hazards and rules to a ranked diagnosis."""

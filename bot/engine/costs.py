"""What each kind of assumption costs. A guard's cost is the sum along its cheapest path."""

from typing import Final

DATA: Final = 0.02  # a condition on data, which a real run takes both ways
LIKELY: Final = 0.2  # a value that the report's wording selects, or one of those that an unknown name can have
SHIPPED: Final = 0.3  # a value that another shipped config selects
GUESS: Final = 0.6  # one of several plausible targets, or an alias that depends on strides or dtype
OVERRIDE: Final = 1.0  # an option that nothing in the repository or the report selects
OPAQUE: Final = 2.0  # what code that we cannot see does
DEEPEST: Final = 2.5  # a branch that needs more than this is not run

OTHER_OPTION: Final = "an option has a value other than its default"
OTHER_CONFIG: Final = "another of the repository's configurations is in use"
UNRESOLVED: Final = "a name that is chosen at run time resolves to this code"
EDITED: Final = "a constant that switches this code off is changed"
EXCEPTION: Final = "an exception leads to this handler"

"""The libraries are no dependencies of ours, so a test of one runs only where it is installed."""

import os
from importlib.util import find_spec

import pytest

# Set by `make test-libraries`, which installs every library but those left out.
REQUIRED = "REQUIRE_LIBRARIES"
LEFT_OUT = {
    "dgl": "it has no build for a recent torch",
    "torch_scatter": "it has to be compiled against the installed torch",
}


def need(library):
    if find_spec(library) is not None:  # one that is installed and cannot be imported fails its test
        return
    if library in LEFT_OUT:
        pytest.skip(f"{library} is not installed: {LEFT_OUT[library]}")
    if os.environ.get(REQUIRED):
        pytest.fail(f"{library} is not installed: is it in tests/libraries/requirements.txt?")
    pytest.skip(f"{library} is not installed: `make test-libraries` installs it")

import os

from bot.internal_errors import STRICT

# An internal error that users would see as a gap fails the test, in subprocesses too.
os.environ[STRICT] = "1"
# The answers must not depend on what is installed where the tests run.
os.environ.pop("VIRTUAL_ENV", None)
os.environ.pop("CONDA_PREFIX", None)

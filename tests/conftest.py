import os

from bot.internal_errors import STRICT

# An internal error that users would see as a gap fails the test, in subprocesses too.
os.environ[STRICT] = "1"

"""Every limit of the analysis. Work is counted in interpreter steps, so a busy machine gives the same answer.

A step takes 25 to 40 microseconds. The budgets keep a diagnosis under ten seconds; the rest bound what hostile or
generated source can cost. Reaching a limit that loses something is recorded as a gap.
"""

from typing import Final

# One diagnosis.
SEARCH_STEPS: Final = 170_000
SCRIPTS_STEPS: Final = 100_000  # of those, for whole scripts, which must not starve the checks
LIKELY_SCRIPTS_STEPS: Final = 70_000  # of those, for scripts that the report does not name
RIVAL_SCRIPTS_STEPS: Final = 20_000  # the same, once some fault answers the report
NAMED_STEPS: Final = 40_000  # for the classes and functions that the report names
STEPS_PER_RUN: Final = 20  # for setting a machine up
CHARACTERS_PER_STEP: Final = 60  # parsing a file is charged too
LEAST_STEPS: Final = 1_000  # a small repository is checked in full, even when the answer is clear
SCRIPTS: Final = 40
CONFIGS_PER_SCRIPT: Final = 6
COMMANDS_PER_SCRIPT: Final = 3
NAMED_DEFINITIONS: Final = 6
QUOTED_LINES: Final = 12
WANTED_CLASSES: Final = 3  # for which a config that selects them is sought
TWINS: Final = 6

# One run.
SCRIPT_STEPS: Final = 80_000
LAST_SCRIPT_STEPS: Final = 20_000  # the least that a script gets
MODEL_STEPS: Final = 40_000  # a class or function that the report points at
CALLER_STEPS: Final = 15_000
WANTED_STEPS: Final = 30_000  # a script that is run again to select one class
CHECK_STEPS: Final = 6_000  # a write's own class or function, with every option open
RERUN_EXTRA_STEPS: Final = 10_000  # a patched program may take a little longer

# One write.
CALLER_LEVELS: Final = 3
CALLERS_PER_LEVEL: Final = 5
PRODUCTS: Final = 3  # of the modules that a factory function may return
EXPLAINING_SCRIPTS: Final = 4

# One scan.
SCAN_RUN_STEPS: Final = 120_000
SCAN_CHECK_STEPS: Final = 40_000
SCAN_SCRIPTS: Final = 200
SCAN_CONFIG_RUNS: Final = 200
SCAN_WORKERS: Final = 8
SCAN_LINES_PER_WORKER: Final = 600  # for fewer, starting a process costs more than it saves
SCAN_LEAST_JOB_LINES: Final = 30
SCAN_STEPS_PER_COLLECTION: Final = 160_000
SCAN_UNRELATED_SCRIPTS: Final = 3  # they may still reach a scanned file through a name in a config

# A quick scan, of a change or for a hook.
SCAN_LARGE_LINES: Final = 50_000  # in a smaller project, every user of the code is followed
SCAN_USERS_SHARE: Final = 8  # in a larger one, this part of its models and scripts, the nearest first
SCAN_LEAST_USER_LINES: Final = 1_500
SCAN_LEAST_SCRIPTS: Final = 2

# The lexical index.
IMPORTED_FILES: Final = 2_000
TRAINING_CALL_LEVELS: Final = 4
GOAL_FILES: Final = 120  # searched for the calls that lead to training

# Installed packages.
PACKAGES: Final = 24
SAMPLED_FILES: Final = 40  # from the top of a package, to tell whether it uses torch and what else it imports
WORKAROUND_RERUNS: Final = 3  # for clones of arguments, and as many for flags

# The engine.
CALL_DEPTH: Final = 70
RECURSION: Final = 4
HOST_RECURSION: Final = 6_000
OPTIONS: Final = 8  # alternatives kept for one value
ITEMS: Final = 2_000
STRING_LENGTH: Final = 2_000
GUARD_SIZE: Final = 60
NAME_GUESSES: Final = 3  # arms of an `elif` chain on an unknown name
REGISTERING_FILES: Final = 12
IDLE_STEPS: Final = 600  # a call that has touched no model for this long is wound up
EXACT_ITERATIONS: Final = 12
DEAR_ITERATION_STEPS: Final = 40
DEAR_RUN_STEPS: Final = 1_500  # beyond this, repeated layers and training steps are sampled
DEAR_LOOP_STEPS: Final = 15_000

# Autograd and its faults.
VALIDATION_STEPS: Final = 3_000  # after this many, forwards that can neither save nor spoil are skipped
RIVAL_CONFIGS: Final = 6
OBSERVERS: Final = 8
WRITES_PER_SAVE: Final = 48
REPEATS_PER_SAVE: Final = 3
FREERS: Final = 3  # backward calls remembered for each node that they free
TRACEBACK_DRIFT: Final = 8  # lines by which the reporter's copy of a function may differ
LEADS: Final = 30  # functions that are run because their text suits an error that no write raises
SHARING_STATEMENTS: Final = 20_000  # walked to prove that nothing else holds a tensor
SHARING_RUNS: Final = 2  # to learn about code that the reported run does not get to
SHARING_CALLER_LEVELS: Final = 4
PATCH_SEQUELS: Final = 4  # further errors that one patch goes on to mend
PATCH_RERUNS: Final = 5
PATCH_STEPS: Final = 100_000  # for those together; two are always allowed
PATCH_ARMS: Final = 6  # other branches of a training loop that are analysed and mended too

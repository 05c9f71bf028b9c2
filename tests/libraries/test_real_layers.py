"""Holds the libraries' summarised layers and functions to the real ones, on what each saves, writes and shares."""

import pytest

from tests.libraries import effects
from tests.libraries.installed import need
from tests.libraries.library_calls import CALLS

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"{call.name}: {call}")
def test_the_summary_has_the_effects_of_the_library(call):
    need(call.name)
    for mode in ("train", "eval") if call.layer else ("train",):
        ours, real = sorted(effects.in_analysis(call, mode).effects), sorted(effects.in_torch(call, mode))
        assert ours == real, f"{call} in {mode} mode: the library {real}, the analysis {ours}"

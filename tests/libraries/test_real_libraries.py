"""The real libraries agree with the programs."""

import re
import runpy
import sys

import pytest

from bot.autograd.ops.nodes import spell
from tests.libraries.cases import ERROR, SCRIPT, load_cases
from tests.libraries.installed import need
from tests.ops.installed import INSTALLED

_NODE = re.compile(r"(?<=output \d of )([A-Za-z]+)(\d?)(?=,)")


def failure(case, folder, monkeypatch, *, faulty):
    """What torch says after the fixed part of its message; None if the program runs through."""
    for path, text in case.files(faulty=faulty).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")  # or it exits without the exception
    monkeypatch.setattr(sys, "argv", [SCRIPT])
    monkeypatch.syspath_prepend(folder)
    try:
        runpy.run_path(str(folder / SCRIPT), run_name="__main__")
    except RuntimeError as error:
        if ERROR not in str(error):
            raise
        return str(error).partition(ERROR)[2].partition(" Hint:")[0]
    except SystemExit as stop:
        assert not stop.code
    finally:
        for path in case.files(faulty=faulty):
            sys.modules.pop(path.removesuffix(".py"), None)
    return None


@pytest.mark.parametrize("case", list(load_cases()), ids=str)
def test_torch_rejects_the_fault_and_accepts_the_near_miss(case, tmp_path, monkeypatch):
    need(case.library)
    # The messages are written down as torch 2.13 and later spell them.
    message = _NODE.sub(lambda node: spell(f"{node[1]}Backward{node[2] or 0}", INSTALLED), case.message)
    assert failure(case, tmp_path / "sound", monkeypatch, faulty=False) is None
    assert failure(case, tmp_path / "faulty", monkeypatch, faulty=True) == message

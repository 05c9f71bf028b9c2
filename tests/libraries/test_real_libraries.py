"""The real libraries agree with the programs. They are no dependencies of ours, so each runs only where installed."""

import runpy
import sys
from importlib.metadata import version
from importlib.util import find_spec

import pytest
import torch

from tests.libraries.cases import ERROR, SCRIPT, load_cases


@pytest.fixture(scope="module", autouse=True)
def torchvision_beside_a_cpu_torch():
    """PyPI's torchvision then loads no kernels, and its import fails for want of these two. No program calls them."""
    if find_spec("torchvision") and "+cpu" in version("torch") and "+cpu" not in version("torchvision"):
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")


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
    if find_spec(case.library) is None:  # one that is installed and cannot be imported fails
        pytest.skip(f"{case.library} is not installed: `make test-libraries` runs those that can be")
    assert failure(case, tmp_path / "sound", monkeypatch, faulty=False) is None
    assert failure(case, tmp_path / "faulty", monkeypatch, faulty=True) == case.message

"""A patch's proof must know every op that can give back the memory that it was given."""

import pytest
import torch

from bot.autograd.ops import lookup
from bot.fixes.sharing.ops import MAY_RETURN_INPUT, is_modelled
from bot.replay.samples.model import public_function
from tests.ops.installed import INSTALLED, installed_ops

pytestmark = pytest.mark.filterwarnings("ignore")


def hands_back(function):
    """Tries arguments that may leave it nothing to do."""
    for shape, dtype in (((), torch.float32), ((2,), torch.int64), ((2, 2), torch.float32)):
        x = torch.ones(shape, dtype=dtype)
        lists = [(x,), ([x],), (x, x), (x, 0), (x, 1), (x, ()), (x, shape), (x, dtype), (x, 0, 0), (x, 1, 0)]
        for args in lists:
            try:
                result = function(*args)
            except (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError, ZeroDivisionError):
                continue
            if x._version:  # the argument was `inplace`, which the proof reads by itself
                break
            for one in result if isinstance(result, tuple | list) else [result]:
                if isinstance(one, torch.Tensor) and torch._C._is_alias_of(one, x):
                    return True
    return False


def test_an_op_that_the_proof_takes_to_make_new_memory_does():
    names = {op.name for op in installed_ops() if op.result == "fresh"} - {"index"}  # that key stands for `x[tensor]`
    plain = (name for name in names if "." not in name or name.startswith(("linalg.", "special.", "fft.")))
    functions = {name: public_function(name) for name in plain if hasattr(torch.Tensor, name) or hasattr(torch, name)}
    found = {name for name, function in functions.items() if hands_back(function)}

    assert "dropout" in found
    assert {name for name in found if "dropout" not in name} - MAY_RETURN_INPUT == set()


@pytest.mark.parametrize("name", ["float", "long", "to", "type", "type_as", "cpu", "to_dense", "conj_physical"])
def test_a_conversion_with_nothing_to_convert_is_not_taken_to_copy(name):
    assert hands_back(getattr(torch.Tensor, name))
    assert name in MAY_RETURN_INPUT or not is_modelled(name) or lookup(name, INSTALLED).result != "fresh"

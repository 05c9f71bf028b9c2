import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.autograd import shapes
from bot.autograd.libraries.patterns import plan

LENGTHS = {"a": 2, "b": 3, "c": 4, "d": 5}


@st.composite
def sides(draw):
    groups = []
    for name in draw(st.permutations(list(LENGTHS))):
        if groups and draw(st.booleans()):
            groups[-1].append(name)
        else:
            groups.append([name])
    return groups


def spelled(side):
    return " ".join(f"({' '.join(group)})" for group in side)


def shape_of(side):
    return tuple(math.prod(LENGTHS[name] for name in group) for group in side)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(sides(), sides())
def test_torch_copies_exactly_when_the_plan_says_so(left, right):
    before, after = ([name for group in side for name in group] for side in (left, right))
    tensor = torch.zeros(shape_of(left))
    split = tensor.view([LENGTHS[name] for name in before])
    result = split.permute([before.index(name) for name in after]).reshape(shape_of(right))
    told = {name: LENGTHS[name] for group in left for name in group[1:]}

    predicted = plan(f"{spelled(left)} -> {spelled(right)}", tuple(tensor.shape), told)

    assert predicted.shape == result.shape
    assert predicted.copies == (result.data_ptr() != tensor.data_ptr())


@pytest.mark.parametrize("pattern", ["", "a -> b -> c", "... a -> a ..."])
def test_a_pattern_that_does_not_tell_the_shape_leaves_it_open(pattern):
    assert plan(pattern, (2, 3), {}).shape == shapes.ANY

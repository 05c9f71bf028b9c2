import math

import pytest
import torch

from bot.trace.inside.sketch import Sketcher

sketch = Sketcher(torch)


@pytest.mark.parametrize("size", [17, 1000, 200_001])
@pytest.mark.parametrize("change", [torch.neg, lambda x: x.roll(16), lambda x: x.roll(1 << 16), lambda x: x + 1e-3])
def test_the_distance_is_estimated_even_where_the_norm_stays(size, change):
    one = torch.randn(size, generator=torch.Generator().manual_seed(size))
    estimate = math.dist(sketch(one)["sums"], sketch(change(one))["sums"])
    assert 1 / 3 < estimate / torch.dist(one, change(one)) < 3


def test_the_layout_makes_no_difference():
    dense = torch.arange(40.0).view(5, 8)
    assert sketch(dense) == sketch(dense.t().contiguous().t()) == sketch(dense.to_sparse())


def test_odd_tensors_are_recorded_without_raising():
    assert sketch(torch.tensor([math.nan, 2, math.inf]))["not_finite"] == 2
    assert sketch(torch.tensor([3 + 4j]))["norm"] == 5
    assert sketch(torch.empty(0))["sums"] == []
    assert "unreadable" in sketch(torch.empty(3, device="meta"))

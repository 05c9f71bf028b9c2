"""The miniatures of faults in which an optimizer's step overwrites a saved weight.

Each trains for a few iterations with real optimizers. Its reference uses none: it differentiates each loss for its
own parameters, and subtracts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from bot.autograd.ops import Op
from bot.model.kinds import Chain, Kind, Strategy
from bot.replay.parts import Miniature, Program, call, make_leaves, score, viewed
from bot.replay.samples import SAMPLES

_ITERATIONS = 3
_RATE = 0.01


class Networks:
    """The first network is the saver with its weight. The second is a gain on the first one's output.

    With `shared_inputs` the second also owns the saver's other operands, as a generator feeds a discriminator.
    """

    def __init__(self, chain: Chain, saver: Op, *, shared_inputs: bool) -> None:
        self._chain, self._sample = chain, SAMPLES[saver.name]
        self._leaves = make_leaves(chain, saver, also=chain.saved)
        self._gain = torch.tensor(0.5, requires_grad=True)
        self.first: list[Tensor] = []
        self.second = [self._gain]
        for name, group in self._leaves.items():
            owner = self.second if shared_inputs and name != chain.saved else self.first
            owner.extend(leaf for leaf in group if leaf.requires_grad)
        self.first_optimizer = torch.optim.SGD(self.first, lr=_RATE)
        self.second_optimizer = torch.optim.SGD(self.second, lr=_RATE)

    def forward(self, *, copy_weight: bool = False) -> Tensor:
        weights = [viewed(weight, self._chain.views_to_saved) for weight in self._leaves[self._chain.saved]]
        if copy_weight:
            weights = [weight.clone() for weight in weights]
        return score(call(self._sample, {**self._leaves, self._chain.saved: weights}))

    # Both losses have slopes that depend on the output and never vanish, so a stale or leaked gradient shows.
    def first_loss(self, output: Tensor) -> Tensor:
        return output.asinh()

    def second_loss(self, output: Tensor) -> Tensor:
        return -(output * self._gain).asinh()

    def weights(self) -> list[Tensor]:
        return [parameter.detach() for parameter in self.first + self.second]


Iteration = Callable[[Networks], None]


def _backward(optimizer: torch.optim.Optimizer, loss: Tensor, inputs: Sequence[Tensor] | None = None) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss, retain_graph=True, inputs=inputs)


def _update(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    _backward(optimizer, loss)
    optimizer.step()


def _step_early(nets: Networks, *, detach: bool = False, copy_weight: bool = False) -> None:
    output = nets.forward(copy_weight=copy_weight)
    second_loss = nets.second_loss(output.detach() if detach else output)
    _update(nets.first_optimizer, nets.first_loss(output))
    _update(nets.second_optimizer, second_loss)


def _recompute(nets: Networks) -> None:
    _update(nets.first_optimizer, nets.first_loss(nets.forward()))
    _update(nets.second_optimizer, nets.second_loss(nets.forward()))


def _reorder(nets: Networks) -> None:
    """Both forwards see the old weights; the first network's own pass comes last, and starts from no gradient."""
    second_loss = nets.second_loss(nets.forward())
    _backward(nets.second_optimizer, second_loss)
    for parameter in nets.second:
        parameter.requires_grad_(False)
    _update(nets.first_optimizer, nets.first_loss(nets.forward()))
    for parameter in nets.second:
        parameter.requires_grad_(True)
    nets.second_optimizer.step()


def _backward_inputs(nets: Networks) -> None:
    output = nets.forward()
    _backward(nets.first_optimizer, nets.first_loss(output), nets.first)
    _backward(nets.second_optimizer, nets.second_loss(output), nets.second)
    nets.first_optimizer.step()
    nets.second_optimizer.step()


def _gradients(loss: Tensor, parameters: Sequence[Tensor]) -> Sequence[Tensor | None]:
    return torch.autograd.grad(loss, parameters, allow_unused=True)


def _descend(parameters: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
    with torch.no_grad():
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None:
                parameter -= _RATE * gradient


def _together(nets: Networks) -> None:
    first = _gradients(nets.first_loss(nets.forward()), nets.first)
    second = _gradients(nets.second_loss(nets.forward()), nets.second)
    _descend([*nets.first, *nets.second], [*first, *second])


def _in_turn(nets: Networks) -> None:
    _descend(nets.first, _gradients(nets.first_loss(nets.forward()), nets.first))
    _descend(nets.second, _gradients(nets.second_loss(nets.forward()), nets.second))


# For each strategy, the repaired iteration and the one it has to equal.
REPAIRS: dict[Strategy, tuple[Iteration, Iteration]] = {
    Strategy.DETACH_INPUT: (partial(_step_early, detach=True), _together),
    Strategy.CLONE_SAVED: (partial(_step_early, copy_weight=True), _together),
    Strategy.RECOMPUTE: (_recompute, _in_turn),
    Strategy.REORDER: (_reorder, _together),
    Strategy.BACKWARD_INPUTS: (_backward_inputs, _together),
}


def miniature(chain: Chain, saver: Op, strategy: Strategy | None) -> Miniature:
    if chain.kind is Kind.CARRIED_GRAPH:
        return _carried(partial(Networks, chain, saver, shared_inputs=False), strategy)

    def program(iteration: Iteration) -> Program:
        def train() -> list[Tensor]:
            # Detaching is sound only where the second loss needs nothing from inside the first network.
            nets = Networks(chain, saver, shared_inputs=strategy is not Strategy.DETACH_INPUT)
            for _ in range(_ITERATIONS):
                iteration(nets)
            return nets.weights()

        return train

    if strategy not in REPAIRS:
        return Miniature(program(_step_early))
    fixed, reference = map(program, REPAIRS[strategy])
    return Miniature(program(_step_early), fixed, reference, "differentiating each loss for its own parameters")


def _carried(build: Callable[[], Networks], strategy: Strategy | None) -> Miniature:
    def train(*, detach: bool) -> list[Tensor]:
        nets, state = build(), torch.zeros(())
        for _ in range(_ITERATIONS):
            state = (state.detach() if detach else state) / 2 + nets.forward()
            _update(nets.first_optimizer, nets.first_loss(state))
        return nets.weights()

    def reference() -> list[Tensor]:
        nets, number = build(), 0.0
        for _ in range(_ITERATIONS):
            state = number / 2 + nets.forward()
            _descend(nets.first, _gradients(nets.first_loss(state), nets.first))
            number = state.item()
        return nets.weights()

    broken = partial(train, detach=False)
    if strategy not in (Strategy.DETACH_CARRIED, Strategy.DETACH_INPUT):
        return Miniature(broken)
    return Miniature(broken, partial(train, detach=True), reference, "training with the carried state as a constant")

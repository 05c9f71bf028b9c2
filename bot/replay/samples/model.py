"""What a sample call is made of: tiny seeded tensors, constants, and the torch function that takes them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch.nn import functional

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping


@dataclass(frozen=True)
class Operand:
    """A recipe for a tensor, or for a list of tensors with one shape each."""

    shapes: tuple[tuple[int, ...], ...]
    convert: Callable[[torch.Tensor], torch.Tensor] | None = None  # applied to uniform values in (0.1, 0.9)
    is_list: bool = False

    def make(self, generator: torch.Generator) -> list[torch.Tensor]:
        values = [torch.rand(shape, generator=generator) * 0.8 + 0.1 for shape in self.shapes]
        return [self.convert(value) for value in values] if self.convert else values


def unit(*shape: int) -> Operand:
    return Operand((shape,))


def signed(*shape: int) -> Operand:
    return Operand((shape,), lambda values: values * 4 - 2)


def above_one(*shape: int) -> Operand:
    return Operand((shape,), lambda values: values + 1)


def mask(*shape: int) -> Operand:
    return Operand((shape,), lambda values: values >= values.median())


def index(*shape: int) -> Operand:
    """Zeros and ones, which are valid along any dimension of the samples."""
    return Operand((shape,), lambda values: (values >= values.median()).long())


def signs(*shape: int) -> Operand:
    return Operand((shape,), lambda values: (values - 0.5).sign())


def complex_(*shape: int) -> Operand:
    return Operand((shape,), lambda values: values * (1 + 2j))


def definite(size: int) -> Operand:
    return Operand(((size, size),), lambda values: values @ values.t() + torch.eye(size))


def several(*shapes: tuple[int, ...]) -> Operand:
    return Operand(shapes, is_list=True)


@dataclass(frozen=True)
class Sample:
    name: str
    params: tuple[str, ...]
    arguments: Mapping[str, Any]  # Operand recipes and constants, by parameter name
    shape: str
    function: Callable[..., Any] | None = None  # None: the public function of this name
    higher_rank: Mapping[str, Any] | None = None  # arguments that take the op's path for rank above 2
    copying: Mapping[str, Any] | None = None  # arguments for which an aliasing op has to copy
    sequence: bool = False  # it returns any number of tensors

    @property
    def operands(self) -> dict[str, Operand]:
        return {name: self.arguments[name] for name in self.params if isinstance(self.arguments.get(name), Operand)}

    def having(self, arguments: Mapping[str, Any]) -> Sample:
        return replace(self, arguments={**self.arguments, **arguments})

    def tensors(self) -> dict[str, list[torch.Tensor]]:
        """New tensors for every operand, with the same values on every call."""
        generator = torch.Generator()
        generator.manual_seed(0)
        return {name: operand.make(generator) for name, operand in self.operands.items()}

    def main_item(self, returned: Any) -> torch.Tensor:
        """The differentiable one of the tensors that a call returned: the first, except after slogdet's sign."""
        if isinstance(returned, torch.Tensor):
            return returned
        item: torch.Tensor = returned[1 if self.name.endswith("slogdet") else 0]
        return item

    def call(self, tensors: Mapping[str, list[torch.Tensor]]) -> Any:
        """Passes arguments by position as far as it can, so that a wrong order in `params` fails."""
        given = dict(self.arguments)
        for name, operand in self.operands.items():
            given[name] = list(tensors[name]) if operand.is_list else tensors[name][0]
        positional = []
        for name in self.params:
            if name not in given:
                break
            positional.append(given.pop(name))
        return (self.function or public_function(self.name))(*positional, **given)


def public_function(key: str) -> Callable[..., Any]:
    """Raises AttributeError where this torch lacks the op."""
    head, _, tail = key.partition(".")
    if head in ("linalg", "fft", "sparse", "special"):
        return getattr(getattr(torch, head), tail)  # type: ignore[no-any-return]
    homes = (torch.Tensor, torch.nn.init) if head.endswith("_") else (functional, torch, torch.Tensor)
    for home in homes:
        function = getattr(home, head, None)
        if callable(function):
            return function  # type: ignore[no-any-return]
    flagged = getattr(functional, head.rstrip("_"))
    return lambda *args, **kwargs: flagged(*args, **kwargs, inplace=True)


def samples(
    names: str,
    params: str,
    shape: str = "other",
    /,
    *,
    function: Callable[..., Any] | None = None,
    higher_rank: Mapping[str, Any] | None = None,
    copying: Mapping[str, Any] | None = None,
    sequence: bool = False,
    **arguments: Any,
) -> Iterator[Sample]:
    """One sample for each of the space-separated names. "add(_)" stands for both add and add_."""
    for name in names.split():
        keys = (name.replace("(_)", ""), name.replace("(_)", "_")) if "(_)" in name else (name,)
        for key in keys:
            # A write cannot broadcast its target.
            rule = "same" if shape == "broadcast" and key.partition(".")[0].endswith("_") else shape
            yield Sample(key, tuple(params.split()), arguments, rule, function, higher_rank, copying, sequence)


def spread(name: str) -> Callable[..., Any]:
    """For a function that takes its list of tensors as separate arguments."""
    return lambda tensors: public_function(name)(*tensors)

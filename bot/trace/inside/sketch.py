"""A tensor of any size as a few numbers, from which its distance to another can be estimated.

Each element is multiplied by a fixed random weight and added to one of 16 sums. The distance between two tensors' sums
is then about that between the tensors, whichever elements differ. Up to 16 elements are kept as they are.
"""

import math
from typing import Any, Dict

_SUMS = 16
_CHUNK = 1 << 16


class Sketcher:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        generator = torch.Generator()  # the program's random numbers must not move
        generator.manual_seed(0)
        self._weights = torch.randn(_CHUNK, generator=generator, dtype=torch.float64, device="cpu")

    def __call__(self, tensor: Any) -> Dict[str, Any]:
        """Never raises: the program must run on. A tensor that cannot be read is recorded as such."""
        try:
            return self._sketch(tensor.detach())
        except Exception as error:
            return {"unreadable": type(error).__name__}

    def _sketch(self, tensor: Any) -> Dict[str, Any]:
        torch = self._torch
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor  # this rank's shard
        tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
        shape, dtype = list(tensor.shape), str(tensor.dtype).rpartition(".")[2]
        if getattr(tensor, "is_complex", bool)():
            tensor = torch.stack([tensor.real, tensor.imag])
        flat, squares, broken = tensor.reshape(-1), 0.0, 0
        sums = self._weights.new_zeros(_SUMS)
        for number, start in enumerate(range(0, len(flat), _CHUNK)):
            chunk = flat[start : start + _CHUNK].cpu().double()
            finite = torch.isfinite(chunk)
            broken += len(chunk) - int(finite.sum())
            chunk = torch.where(finite, chunk, chunk.new_zeros(()))
            squares += float((chunk * chunk).sum())
            if len(flat) > _SUMS:
                chunk = chunk * self._weights.roll(number)[: len(chunk)]
            sums += torch.cat([chunk, chunk.new_zeros(-len(chunk) % _SUMS)]).view(-1, _SUMS).sum(0)
        kept = sums[: len(flat)].tolist()
        return {"shape": shape, "dtype": dtype, "norm": math.sqrt(squares), "sums": kept, "not_finite": broken}

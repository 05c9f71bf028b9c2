import torch

from bot.autograd.ops import lookup, op_names
from bot.autograd.ops.data import release

INSTALLED = release(torch.__version__)
_NEWER_THAN_2_1 = ("lp_pool3d", "rms_norm")
_REMOVED_IN_2_14 = ("cholesky", "qr")


def installed_ops():
    missing = {name for name in _NEWER_THAN_2_1 if not hasattr(torch.nn.functional, name)}
    missing |= set(_REMOVED_IN_2_14 if INSTALLED >= (2, 14) else ())
    return [lookup(name, INSTALLED) for name in op_names() if name not in missing]

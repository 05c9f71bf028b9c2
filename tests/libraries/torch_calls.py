"""Writes a call for every public module of `torch.nn` and function of `torch.nn.functional`, from its signature."""

import inspect
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

import torch.nn.functional as F
from torch import nn


class Call(NamedTuple):
    name: str
    layer: str  # the expression that builds `layer`, or ""
    result: str
    shape: tuple[int, ...] = (4, 4)  # of the tensors that TENSORS does not give another
    setup: str = ""  # statements that come first

    def __str__(self):
        return f"{self.layer}: {self.result}" if self.layer else self.result


def _tracked(shape):
    return f"torch.rand({shape}, requires_grad=True).clone()"


# Every length is 4, so that any two of these fit together.
TENSORS = {
    **dict.fromkeys(("x", "second", "third"), _tracked("{shape}")),
    "vector": _tracked("(4,)"),
    "offset": _tracked("(4,)"),
    "matrix": _tracked("(4, 4)"),
    "cube": _tracked("(4, 4, 4)"),
    "state": _tracked("(1, 4, 4)"),
    "memory": _tracked("(1, 4, 4)"),
    "grid": _tracked("(4, 4, 4, 2)"),
    "theta": _tracked("(4, 2, 3)"),
    "truth": "torch.rand({shape})",
    "weights": "torch.rand(4)",
    "variances": "torch.rand(4)",
    "mask": "torch.zeros(4, 4)",
    "signs": "torch.ones(4)",
    "labels": "torch.ones(4, dtype=torch.long)",
    "places": "torch.ones({shape}, dtype=torch.long)",
    **dict.fromkeys(("tokens", "segments"), "torch.ones(4, 4, dtype=torch.long)"),
    "edges": "torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])",
}

# The value of a required parameter, by its name.
_REQUIRED = {
    name: value
    for value, names in {
        "x": "x log_input input input1 x1 query anchor logits src tgt log_probs",
        "second": "input2 x2 key positive memory var",
        "third": "value negative",
        "truth": "target",
        "places": "indices",
        "4": "in_features in1_features in2_features out_features in_channels out_channels num_features num_channels "
        "num_embeddings embedding_dim normalized_shape input_size hidden_size embed_dim d_model",
        "2": "kernel_size output_size num_groups groups num_heads nhead norm_type size upscale_factor downscale_factor",
        "1": "padding dim",
    }.items()
    for name in names.split()
}

# The values tried for an optional parameter, one at a time.
_OPTIONS = {
    **dict.fromkeys(("inplace", "return_indices", "batch_first", "bidirectional", "norm_first"), ("True",)),
    **dict.fromkeys(("hard", "log_target", "swap", "full", "is_causal", "ceil_mode", "zero_infinity"), ("True",)),
    **dict.fromkeys(("affine", "elementwise_affine", "track_running_stats", "training"), ("True", "False")),
    **dict.fromkeys(("bias", "log_input", "need_weights", "use_input_stats"), ("False",)),
    **dict.fromkeys(("weight", "pos_weight"), ("weights",)),
    "attn_mask": ("mask",),
    "label_smoothing": ("0.1",),
    "max_norm": ("1.0",),
    "nonlinearity": ("'relu'",),
    "num_layers": ("2",),
    "p": ("0",),
    "padding_mode": ("'reflect'", "'replicate'", "'circular'"),
    "reduction": ("'none'", "'sum'"),
    "mode": ("'bilinear'", "'bicubic'", "'area'", "'reflect'", "'replicate'", "'circular'", "'sum'", "'max'"),
}

# Where names do not tell: the arguments of the constructor, and those of the call. The first match counts.
_MODULES = {
    "AdaptiveLogSoftmaxWithLoss": ("4, 4, [2]", "x, labels"),
    "ConstantPad?d": ("1, 0.0", None),
    "CosineEmbeddingLoss": (None, "x, second, signs"),
    "CrossEntropyLoss NLLLoss* MultiMarginLoss": (None, "x, labels"),
    "CTCLoss": (None, "cube, places, (4,) * 4, (1,) * 4"),
    "Embedding EmbeddingBag": (None, "places"),
    "MultiLabelMarginLoss": (None, "x, places"),
    "Fold": ("3, 2", "cube"),
    "FractionalMaxPool?d": ("2, 2", None),
    "LinearCrossEntropyLoss": ("4, 4", "x, labels"),
    "Threshold": ("0.1, 0.0", None),
    "Transformer": ("4, 2, 1, 1, 4", "x, second"),
    "TransformerDecoder": ("nn.TransformerDecoderLayer(4, 2, 4), 1", None),
    "TransformerEncoder": ("nn.TransformerEncoderLayer(4, 2, 4), 1", None),
    "Transformer??coderLayer": ("4, 2, 4", None),
    "Unflatten": ("1, (2, 2)", None),
    "Upsampl*": ("scale_factor=2", None),
    "DataParallel Sequential": ("nn.Tanh()", "x"),
}
_FUNCTIONS = {
    "adaptive_*_pool?d* avg_pool?d max_pool1d channel_shuffle native_channel_shuffle pixel_*shuffle": "x, 2",
    "affine_grid": "theta, (4, 4, 4, 4)",
    "batch_norm instance_norm": "x, weights, variances, vector, offset",
    "bilinear": "x, second, cube, vector",
    "conv?d conv_transpose?d": "x, second, vector",
    "conv_tbc": "cube, cube.clone(), vector",
    "cosine_embedding_loss": "x, second, signs",
    "cosine_similarity pairwise_distance": "x, second",
    "cross_entropy nll_loss multi_margin_loss": "x, labels",
    "ctc_loss": "cube, places, (4,) * 4, (1,) * 4",
    "embedding embedding_bag": "places, matrix",
    "fold": "cube, 3, 2",
    "fractional_max_pool*": "x, 2, 2",
    "grid_sample": "x, grid",
    "group_norm": "x, 2, vector, offset",
    "interpolate upsample*": "x, scale_factor=2",
    "layer_norm": "x, (4,), vector, offset",
    "linear": "x, matrix, vector",
    "linear_cross_entropy": "x, matrix, labels",
    "max_pool?d*": "x, 2",
    "multi_head_attention_forward": "x, second, third, 4, 2, matrix.repeat(3, 1), None, None, None, False, 0.0, "
    "matrix, None",
    "multilabel_margin_loss": "x, places",
    "one_hot": "labels",
    "pad": "x, (1, 1, 1, 1)",
    "prelu": "x, vector",
    "rms_norm": "x, (4,), vector",
    "scaled_dot_product_attention": "x, second, third",
    "*softmax softmin": "x, dim=1",
    "threshold*": "x, 0.1, 0.0",
}
_RANKS = {
    "NLLLoss2d": 2,
    "*1d* *Attention multi_head* Transformer* RNN GRU LSTM instance_norm": 3,
    "*2d* *huffle *Unfold unfold Upsampl* upsample* interpolate pad grid_sample *esponse* scaled_dot* Flatten": 4,
    "*3d*": 5,
}


def _entry(table, name, default=None):
    matching = (value for names, value in table.items() if any(fnmatchcase(name, one) for one in names.split()))
    return next(matching, default)


def _parameters(function):
    """For a function written in C++, there is only the first line of its docstring."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        optional = re.findall(r"(\w+)=", (function.__doc__ or "").strip().partition("->")[0])
        return ["input"], optional
    found = [one for one in found if one.name != "self" and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return [one.name for one in found if one.default is one.empty], [o.name for o in found if o.default is not o.empty]


def _argument_lists(function, given):
    """The plain call, then one for each option."""
    required, optional = _parameters(function)
    plain = ", ".join(_REQUIRED[name] for name in required) if given is None else given
    options = [f"{name}={value}" for name in optional for value in _OPTIONS.get(name, ())]
    return [plain, *(f"{plain}, {option}".removeprefix(", ") for option in options)]


def _shape(name):
    return (4,) * _entry(_RANKS, name, 2)


def public_modules():
    return [name for name in nn.modules.__all__ if issubclass(getattr(nn, name), nn.Module)] + ["DataParallel"]


def public_functions():
    found = ((name, one) for name, one in vars(F).items() if name[0] != "_" and inspect.isroutine(one))
    homes = ("torch", "torch._C._nn", "torch.nn.functional")
    return [name for name, one in found if one.__module__ in homes]


def module_calls(name):
    """The first is the plain call. Torch may reject the others, since an option need not suit every module."""
    cls, (built, called) = getattr(nn, name), _entry(_MODULES, name, (None, None))
    recurrent = issubclass(cls, nn.RNNBase)
    builds = _argument_lists(nn.RNNBase.__init__ if recurrent else cls.__init__, "4, 4" if recurrent else built)
    calls = _argument_lists(cls.forward, called)
    pairs = [*((one, calls[0]) for one in builds), *((builds[0], one) for one in calls[1:])]
    return [Call(name, f"nn.{name}({build})", f"layer({call})", _shape(name)) for build, call in pairs]


def function_calls(name):
    lists = _argument_lists(getattr(F, name), _entry(_FUNCTIONS, name))
    return [Call(name, "", f"F.{name}({one})", _shape(name)) for one in lists]


_LINEAR, _BLOCK = "nn.Linear(4, 4)", "nn.Sequential(nn.Linear(4, 4), nn.ReLU())"
_PARAMETRIZE = "nn.utils.parametrize.register_parametrization"
_IDLE = """
    Flatten(3) Sequential() AvgPool2d(1) MaxPool2d(1) AdaptiveAvgPool2d(4) AdaptiveMaxPool2d(4) Upsample(4)
    Upsample(4,None,'bilinear') PixelShuffle(1) PixelUnshuffle(1) ChannelShuffle(1) ZeroPad2d(0) CircularPad2d(0)
    ReflectionPad2d(0) ReplicationPad2d(0) Unfold(1) LeakyReLU(1.0)
"""
# What no signature leads to.
OTHER_CALLS = [
    *(Call("checkpoint", _BLOCK, f"checkpoint(layer, x, use_reentrant={mode})") for mode in (True, False)),
    *(
        Call("parametrizations", f"nn.utils.{wrap}({_LINEAR})", "layer(x)")
        for wrap in ("weight_norm", "spectral_norm", "parametrizations.weight_norm", "parametrizations.spectral_norm")
    ),
    Call("parametrizations", f"nn.utils.parametrizations.orthogonal({_LINEAR})", "layer(x)"),
    Call("parametrizations", f"{_PARAMETRIZE}({_LINEAR}, 'weight', nn.Softplus())", "layer(x)"),
    Call("functional_call", _LINEAR, "torch.func.functional_call(layer, {'weight': matrix, 'bias': vector}, (x,))"),
    Call("functional_call", _BLOCK, "torch.func.functional_call(layer, {'0.weight': matrix}, x)"),
    Call("state_dict", _LINEAR, "(layer(x), layer.state_dict()['weight'])[1]"),
    Call("state_dict", _LINEAR, "layer.state_dict()['weight']"),
    *(
        Call("einsum", "", f"torch.einsum('{rule}', x)")
        for rule in ("ii->i", "ij->ji", "ij", "ij->i", "ii", "...i->i...")
    ),
    Call("einsum", "", "torch.einsum('ij,jk->ik', x, second)"),
    *(
        Call("from_pretrained", f"nn.{kind}.from_pretrained(mask.clone(){option})", "layer(places) + x")
        for kind in ("Embedding", "EmbeddingBag")
        for option in ("", ", freeze=False")
    ),
    *(Call("global pooling", f"nn.AdaptiveAvgPool{rank}d(1)", "layer(x)", (4,) * (rank + 2)) for rank in (1, 2, 3)),
    Call("global pooling", "", "F.adaptive_avg_pool2d(x, (1, 1))", (4, 4, 4, 4)),
    *(Call("hidden state", f"nn.{kind}(4, 4)", "layer(x, state)", (4, 4, 4)) for kind in ("RNN", "GRU")),
    *(Call("hidden state", f"nn.{kind}Cell(4, 4)", "layer(x, second)") for kind in ("RNN", "GRU")),
    Call("hidden state", "nn.LSTM(4, 4)", "layer(x, (state, memory))", (4, 4, 4)),
    Call("hidden state", "nn.LSTMCell(4, 4)", "layer(x, (second, third))"),
    Call("class weights", "nn.NLLLoss(weights)", "layer(x, labels)"),
    Call("class weights", "nn.BCELoss(weights)", "layer(x, truth)"),
    Call("probabilities", "nn.CrossEntropyLoss()", "layer(x, truth)"),
    Call("infinite losses", "nn.CTCLoss(0, 'none', True)", "layer(cube, places, (4,) * 4, (1,) * 4)"),
    # Layers that have nothing to do might hand back their input.
    *(Call("idle", f"nn.{layer}", "layer(x)", (4, 4, 4, 4)) for layer in _IDLE.split()),
]

"""The expressions and statements that programs are made of. `{x}` and `{y}` are tensors of one shape."""

import math

MATRIX, SEQUENCES, IMAGES = (3, 4), (2, 3, 4), (2, 3, 4, 4)

ELEMENTWISE = [
    *(f"torch.{name}({{x}})" for name in ("relu", "sigmoid", "tanh", "exp", "sin", "abs", "neg", "erf", "rsqrt")),
    *(f"{{x}}.{name}()" for name in ("relu", "sigmoid", "tanh", "sqrt", "log", "cos", "square", "reciprocal", "clone")),
    *(f"F.{name}({{x}})" for name in ("relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "relu6", "hardswish")),
    "F.softmax({x}, dim=-1)",
    "{x}.log_softmax(-1)",
    "F.normalize({x}, dim=-1)",
    "F.dropout({x}, 0.2)",
    "F.layer_norm({x}, {x}.shape[-1:])",
    "{x}.clamp(min=0.1)",
    "torch.clamp({x}, -1, 1)",
    "{x}.cumsum(-1)",
    "{x}.flip(0)",
    "{x}.sort(-1)[0]",
    "{x}.double().float()",
    "{x} * 2",
    "{x} + 1",
    "1 - {x}",
    "1 / {x}",
    "{x} / 3",
    "{x} ** 2",
    "2 ** {x}",
    "-{x}",
    "{x} / {x}.norm()",
    "{x} - {x}.mean(-1, keepdim=True)",
    "{x} + {y}",
    "{x} - {y}",
    "{x} * {y}",
    "{x} * {y}",
    "{x} / {y}",
    "{x} * {y}.sum()",
    "{x} * {y}.detach()",
    "{x} * {y}.std()",
    "torch.max({x}, {y})",
    "torch.minimum({x}, {y})",
    "torch.lerp({x}, {y}, 0.5)",
    "torch.addcmul({x}, {x}, {y})",
    "torch.where({x} > 0, {x}, {y})",
    "torch.stack([{x}, {y}]).sum(0)",
    "F.mse_loss({x}, {y}, reduction='none')",
]
MASKED = ["{x} * {mask}", "{x} * {mask}.float()", "{x}.masked_fill({mask}, 0.0)", "torch.where({mask}, {x}, {y})"]
ALIASES = [
    "{x}",
    "{x}[:]",
    "{x}[...]",
    "{x}.float()",
    "{x}.contiguous()",
    "{x}.cpu()",
    "{x}.to('cpu')",
    "{x}.view_as({x})",
    "{x}.reshape({x}.shape)",
    "F.dropout({x}, 0.5, training=False)",
]
SCALARS = ["{x}.sum()", "{x}.mean()", "{x}.sum()", "({x} ** 2).mean()", "{x}.norm()", "{x}.max()", "{x}.var()"]

WRITES = [
    *(f"{{x}} {sign}= {right}" for sign in "+-*/" for right in ("2", "{y}")),
    "{x} += {y}",
    "{x} **= 2",
    "{x} /= {x}.norm()",
    "{x} -= {x}.mean()",
    "{x} += torch.tanh({x})",
    *(f"{{x}}.{name}_()" for name in ("relu", "sigmoid", "tanh", "exp", "zero", "neg", "abs", "normal")),
    *(f"{{x}}.{name}_({{y}})" for name in ("add", "mul", "div", "copy")),
    "{x}.mul_(0.9).add_({y}, alpha=0.1)",
    "{x}.addcmul_({y}, {y})",
    "{x}.clamp_(min=0)",
    "{x}.fill_(1.0)",
    "{x}.masked_fill_({y} > 0, 0.0)",
    "torch.relu_({x})",
    *(f"F.{name}({{x}}, inplace=True)" for name in ("relu", "leaky_relu", "elu", "silu", "hardtanh")),
    "F.relu({x}, True)",
    "F.dropout({x}, 0.2, True, True)",
    "F.dropout({x}, 0.2, training=False, inplace=True)",
    "nn.init.zeros_({x})",
    "{x}[0] = 0",
    "{x}[0] = {y}[0]",
    "{x}[..., :1] = {y}[..., :1] * 2",
    "{x}[:] = {y}",
    "{x}[...] = 1",
    "{x}[0] += 1",
    "{x}[..., 0] *= {y}[..., 0]",
    "{x}[{x} > 0] = 0",
    "{x}[{y} > 0] *= 2",
    "{x}[[0]] = 1",
    "{x}[0].zero_()",
    "{x}.data.mul_(2)",
    "{x}.data += 1",
    "{x}.detach().add_(1)",
    "{x}.clone().add_(1)",
]
MASK_WRITES = ["{mask}[0] = False", "{mask} &= {x} > 0", "{mask} |= {x} > 0", "{mask}.fill_(True)"]
INDEX_WRITES = ["{index}[0] = 1", "{index}.clamp_(max=1)", "{index} *= 0", "{index}[{index} > 1] = 0"]
INDEXED = [
    ("{x}[{index}]", MATRIX),
    ("{x}.index_select(0, {index})", MATRIX),
    ("{x}.gather(1, {index}.unsqueeze(1))", (3, 1)),
    ("F.embedding({index}, {x})", MATRIX),
    ("F.cross_entropy({x}, {index}, reduction='none')", (3,)),
]

# Each keeps its input's shape, and says whether it has parameters and whether it returns its input's memory.
_ANY_RANK = [
    *[("nn.Linear(4, 4)", True, False)] * 4,
    ("nn.Linear(4, 4, bias=False)", True, False),
    ("nn.LayerNorm(4)", True, False),
    ("nn.PReLU()", True, False),
    *((f"nn.{name}", False, False) for name in ("ReLU()", "Sigmoid()", "Tanh()", "GELU()", "Softmax(dim=1)")),
    ("nn.Dropout(0.2)", False, False),
    ("nn.Identity()", False, True),
    *((f"nn.{name}(inplace=True)", False, True) for name in ("ReLU", "ReLU", "Dropout", "ELU", "SiLU", "ReLU6")),
    ("nn.LeakyReLU(0.2, True)", False, True),
]
_WEIGHTED = {
    MATRIX: ["BatchNorm1d(4)", "Conv1d(3, 3, 1)", "GRUCell(4, 4)"],
    SEQUENCES: ["BatchNorm1d(3)", "Conv1d(3, 3, 3, padding=1)", "GroupNorm(1, 3)"],
    IMAGES: [
        *["Conv2d(3, 3, 3, padding=1)", "BatchNorm2d(3)"] * 2,
        "ConvTranspose2d(3, 3, 1)",
        "GroupNorm(3, 3)",
        "InstanceNorm2d(3, affine=True)",
    ],
}
LAYERS = {shape: _ANY_RANK + [(f"nn.{text}", True, False) for text in texts] for shape, texts in _WEIGHTED.items()}
LAYERS[IMAGES] += [(f"nn.{text}", False, False) for text in ("MaxPool2d(3, 1, 1)", "AvgPool2d(1)", "Upsample((4, 4))")]
OPTIMIZERS = [
    "SGD({}, lr=0.1)",
    "SGD({}, lr=0.1, momentum=0.9)",
    "Adam({})",
    "AdamW({})",
    "AdamW({}, weight_decay=0)",
    "RMSprop({})",
]


def views_of(shape):
    """Expressions that usually share the memory of `{x}`, with their shapes."""
    count = math.prod(shape)
    views = [("{x}.reshape(-1)", (count,)), ("{x}.flatten()", (count,)), ("{x}[:1]", (1, *shape[1:]))]
    if len(shape) < 3:
        views += [("{x}.unsqueeze(0)", (1, *shape)), ("{x}[None]", (1, *shape))]
    if len(shape) > 1:
        views += [("{x}[0]", shape[1:]), ("{x}[..., 0]", shape[:-1]), ("{x}.select(0, 0)", shape[1:])]
        views += [("{x}.transpose(-1, -2)", (*shape[:-2], shape[-1], shape[-2]))]
    if len(shape) > 2:
        views += [("{x}.transpose(0, 1).contiguous().transpose(0, 1)", shape)]
        views += [("{x}.transpose(0, 1)", (shape[1], shape[0], *shape[2:]))]
    if len(shape) == 2:
        views += [(text, shape[::-1]) for text in ("{x}.t()", "{x}.T", "{x}.permute(1, 0)", "{x}.t().contiguous()")]
    if shape[-1] == 4:
        halves = ("{x}[..., :2]", "{x}[..., ::2]", "{x}.narrow(-1, 2, 2)", "{x}.chunk(2, -1)[0]", "{x}.split(2, -1)[1]")
        views += [(text, (*shape[:-1], 2)) for text in halves]
    if count == 12:
        views += [("{x}.view(3, 4)", MATRIX), ("{x}.reshape(3, 4)", MATRIX), ("{x}.reshape(-1, 2, 2)", (3, 2, 2))]
    return views


def reshapings_of(shape):
    """Expressions that compute a tensor of another shape."""
    results = [("torch.cat([{x}, {y}], -1)", (*shape[:-1], shape[-1] * 2))] if shape[-1] < 8 else []
    if len(shape) > 1:
        reductions = ("{x}.sum(-1)", "{x}.max(-1)[0]", "{x}.norm(dim=-1)", "{x}.logsumexp(-1)", "{x}.prod(-1)")
        results += [(text, shape[:-1]) for text in (*reductions, "F.cosine_similarity({x}, {y}, dim=-1)")]
        results += [("{x} @ {y}.transpose(-1, -2)", (*shape[:-1], shape[-2]))] * 2
    if len(shape) == 2:
        square = (shape[0], shape[0])
        results += [("torch.mm({x}, {y}.t())", square), ("F.linear({x}, {y})", square)]
        results += [("torch.einsum('ik,jk->ij', {x}, {y})", square), ("{x} @ {y}[0]", shape[:1])]
    if len(shape) == 1:
        results += [("torch.outer({x}, {y})", shape * 2), ("{x}.repeat(3, 1)", (3, *shape))]
    return results

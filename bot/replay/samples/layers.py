"""Samples of torch.nn.functional, and of the layers that exist only as modules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch.nn import functional

from bot.replay.samples.model import Operand, Sample, index, samples, several, signed, signs, unit

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

X = signed(2, 3)
IMAGE = signed(2, 4, 4, 4)
CHANNELS = unit(4)


def family() -> Iterator[Sample]:
    yield from _activations()
    yield from _weighted()
    yield from _spatial()
    yield from _losses()
    yield from _sequences()


def _activations() -> Iterator[Sample]:
    flagged = "relu(_) relu6(_) selu(_) silu(_) mish(_) hardswish(_) hardsigmoid(_)"
    yield from samples(flagged, "input inplace", "same", input=X)
    yield from samples("gelu logsigmoid softsign tanhshrink", "input", "same", input=X)
    yield from samples("leaky_relu(_)", "input negative_slope inplace", "same", input=X)
    yield from samples("elu(_) celu(_)", "input alpha inplace", "same", input=X)
    yield from samples("hardtanh(_)", "input min_val max_val inplace", "same", input=X)
    yield from samples("rrelu(_)", "input lower upper training inplace", "same", input=X)
    yield from samples("threshold(_)", "input threshold value inplace", "same", input=X, threshold=0.1, value=0.0)
    yield from samples("softplus", "input beta threshold", "same", input=X)
    yield from samples("hardshrink softshrink", "input lambd", "same", input=X)
    yield from samples("prelu", "input weight", "same", input=X, weight=unit(1))
    yield from samples("glu", "input dim", input=signed(2, 4))
    softmaxes = "softmax log_softmax softmin special.softmax special.log_softmax"
    yield from samples(softmaxes, "input dim", "same", input=X, dim=1)
    yield from samples("gumbel_softmax", "logits tau hard eps dim", "same", logits=X)
    yield from samples("normalize", "input p dim eps", "same", input=X)
    yield from samples(
        "dropout(_) dropout2d(_) alpha_dropout(_) feature_alpha_dropout(_)",
        "input p training inplace",
        "same",
        input=IMAGE,
        p=0.5,
        training=True,
    )
    yield from samples("dropout1d(_)", "input p training inplace", "same", input=signed(2, 4, 4))
    yield from samples("dropout3d(_)", "input p training inplace", "same", input=signed(2, 4, 2, 2, 2))


def _weighted() -> Iterator[Sample]:
    batched = {"input": signed(5, 2, 3)}
    yield from samples("linear", "input weight bias", higher_rank=batched, input=X, weight=signed(4, 3), bias=CHANNELS)
    yield from samples("bilinear", "input1 input2 weight bias", input1=X, input2=X, weight=unit(4, 3, 3), bias=CHANNELS)
    yield from samples("embedding", "input weight padding_idx max_norm", input=index(4), weight=X)
    yield from samples("embedding_bag", "input weight offsets max_norm", input=index(2, 2), weight=X)
    affine: dict[str, Any] = {"input": IMAGE, "weight": CHANNELS, "bias": CHANNELS}
    running: dict[str, Any] = {"running_mean": CHANNELS, "running_var": CHANNELS, **affine}
    statistics = "input running_mean running_var weight bias"
    yield from samples("batch_norm", f"{statistics} training momentum eps", "same", **running, training=True)
    yield from samples("instance_norm", f"{statistics} use_input_stats momentum eps", "same", **running)
    yield from samples("layer_norm", "input normalized_shape weight bias eps", "same", **affine, normalized_shape=(4,))
    yield from samples("group_norm", "input num_groups weight bias eps", "same", **affine, num_groups=2)
    yield from samples(
        "rms_norm", "input normalized_shape weight eps", "same", input=IMAGE, normalized_shape=(4,), weight=CHANNELS
    )
    yield from samples("local_response_norm", "input size alpha beta k", "same", input=IMAGE, size=2)


def _spatial() -> Iterator[Sample]:
    for rank in (1, 2, 3):
        volume = signed(2, 3, *[4] * rank)
        kernel = [2] * rank
        yield from samples(
            f"conv{rank}d",
            "input weight bias stride padding dilation groups",
            input=volume,
            weight=signed(4, 3, *kernel),
            bias=CHANNELS,
        )
        yield from samples(
            f"conv_transpose{rank}d",
            "input weight bias stride padding output_padding groups dilation",
            input=volume,
            weight=signed(3, 4, *kernel),
            bias=CHANNELS,
        )
        window: dict[str, Any] = {"input": volume, "kernel_size": 2}
        yield from samples(f"max_pool{rank}d", "input kernel_size stride padding dilation ceil_mode", **window)
        yield from samples(f"avg_pool{rank}d", "input kernel_size stride padding ceil_mode", **window)
        yield from samples(f"lp_pool{rank}d", "input norm_type kernel_size stride", **window, norm_type=2)
        yield from samples(
            f"max_unpool{rank}d", "input indices kernel_size stride", **window, indices=index(2, 3, *[4] * rank)
        )
        adaptive = f"adaptive_avg_pool{rank}d adaptive_max_pool{rank}d"
        yield from samples(adaptive, "input output_size", input=volume, output_size=2)
        yield from samples(f"adaptive_avg_pool{rank}d.global", "input output_size", input=volume, output_size=1)
    resized: dict[str, Any] = {"input": IMAGE, "size": None, "scale_factor": 2}
    yield from samples("interpolate upsample", "input size scale_factor mode align_corners", **resized)
    yield from samples("upsample_nearest upsample_bilinear", "input size scale_factor", **resized)
    for mode in ("bilinear", "bicubic", "area"):
        yield from samples(f"interpolate.{mode}", "input size scale_factor mode align_corners", **resized, mode=mode)
    yield from samples("pad", "input pad mode value", input=IMAGE, pad=(1, 1, 1, 1))
    for mode in ("reflect", "replicate", "circular"):
        yield from samples(f"pad.{mode}", "input pad mode value", input=IMAGE, pad=(1, 1, 1, 1), mode=mode)
    yield from samples("pixel_shuffle", "input upscale_factor", input=IMAGE, upscale_factor=2)
    yield from samples("pixel_unshuffle", "input downscale_factor", input=IMAGE, downscale_factor=2)
    yield from samples("channel_shuffle", "input groups", "same", input=IMAGE, groups=2)
    yield from samples("unfold", "input kernel_size dilation padding stride", input=IMAGE, kernel_size=2)
    yield from samples(
        "fold",
        "input output_size kernel_size dilation padding stride",
        input=unit(2, 4, 4),
        output_size=3,
        kernel_size=2,
    )
    yield from samples("grid_sample", "input grid mode padding_mode align_corners", input=IMAGE, grid=unit(2, 3, 3, 2))
    yield from samples("affine_grid", "theta size align_corners", theta=unit(1, 2, 3), size=(1, 1, 2, 2))


def _losses() -> Iterator[Sample]:
    reduction = "size_average reduce reduction"
    pair: dict[str, Any] = {"input": unit(2, 3), "target": unit(2, 3)}
    regressions = "mse_loss l1_loss smooth_l1_loss soft_margin_loss kl_div"
    yield from samples(regressions, f"input target {reduction}", **pair)
    yield from samples("huber_loss", "input target reduction delta", **pair)
    yield from samples("poisson_nll_loss", "input target log_input full", **pair)
    yield from samples("gaussian_nll_loss", "input target var full eps reduction", **pair, var=unit(2, 3))
    weighted = f"input target weight {reduction}"
    yield from samples("binary_cross_entropy multilabel_soft_margin_loss", weighted, **pair, weight=unit(3))
    yield from samples(
        "binary_cross_entropy_with_logits", f"{weighted} pos_weight", **pair, weight=unit(3), pos_weight=unit(3)
    )
    classes: dict[str, Any] = {"input": X, "target": index(2)}
    yield from samples(
        "cross_entropy nll_loss",
        "input target weight size_average ignore_index reduce reduction",
        **classes,
        weight=unit(3),
    )
    yield from samples("multi_margin_loss", "input target p margin weight", **classes, weight=unit(3))
    yield from samples("multilabel_margin_loss", f"input target {reduction}", input=X, target=index(2, 3))
    yield from samples("hinge_embedding_loss", f"input target margin {reduction}", input=X, target=signs(2, 3))
    ranked = f"input1 input2 target margin {reduction}"
    yield from samples("margin_ranking_loss", ranked, input1=X, input2=X, target=signs(2, 3))
    yield from samples("cosine_embedding_loss", ranked, input1=X, input2=X, target=signs(2))
    yield from samples("triplet_margin_loss", "anchor positive negative margin p", anchor=X, positive=X, negative=X)
    for name, options in (("ctc_loss", {}), ("ctc_loss.none", {"reduction": "none"})):
        aligned: dict[str, Any] = {"input_lengths": (4,), "target_lengths": (2,), **options}
        yield from samples(
            name,
            "log_probs targets input_lengths target_lengths blank reduction",
            log_probs=signed(4, 1, 3),
            targets=Operand(((1, 2),), lambda values: values.long() + 1),
            **aligned,
        )


def _layer(kernel: str) -> Callable[..., Any]:
    """One unidirectional layer in training mode, called as its module calls it."""

    def run(sequence: torch.Tensor, hx: Any, weight: list[torch.Tensor]) -> Any:
        output, *states = getattr(torch, kernel)(sequence, hx, weight, True, 1, 0.0, True, False, False)
        return output, states

    return run


def _cell(kernel: str) -> Callable[..., Any]:
    return lambda step, hx, weight: getattr(torch, kernel)(step, hx, *weight)


def _attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, weight: list[torch.Tensor]) -> Any:
    project_out, bias_out, project_in, bias_in = weight
    return functional.multi_head_attention_forward(
        query, key, value, 4, 2, project_in, bias_in, None, None, False, 0.0, project_out, bias_out
    )


def _sequences() -> Iterator[Sample]:
    for name, kernel, gates in (("lstm", "lstm", 4), ("gru", "gru", 3), ("rnn", "rnn_tanh", 1)):
        weight = several((5 * gates, 3), (5 * gates, 5), (5 * gates,), (5 * gates,))
        layer_state = several((1, 2, 5), (1, 2, 5)) if name == "lstm" else unit(1, 2, 5)
        cell_state = several((2, 5), (2, 5)) if name == "lstm" else unit(2, 5)
        params = "input hx weight"
        yield from samples(name, params, function=_layer(kernel), input=signed(4, 2, 3), hx=layer_state, weight=weight)
        yield from samples(
            f"{name}_cell", params, function=_cell(f"{kernel}_cell"), input=X, hx=cell_state, weight=weight
        )
    tokens, heads = signed(3, 2, 4), signed(1, 2, 3, 4)
    yield from samples(
        "multi_head_attention",
        "query key value weight",
        "same",
        function=_attend,
        query=tokens,
        key=tokens,
        value=tokens,
        weight=several((4, 4), (4,), (12, 4), (12,)),
    )
    yield from samples(
        "scaled_dot_product_attention",
        "query key value attn_mask dropout_p is_causal",
        query=heads,
        key=heads,
        value=heads,
    )

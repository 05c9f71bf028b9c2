"""The ops that save a tensor which no write can reach: a mask, a wrapped number, a copy of their input.

The op table leaves these out, but a backward pass frees them like any other. A test holds the list to real torch.
"""

from typing import Final

_NAMES: Final = """
    abs_ absolute_ acos_ alpha_dropout alpha_dropout_ arccos_ arcsin_ arctan_ asin_ atan_ clamp_.scalar
    clamp_max_.scalar clamp_min_.scalar clip_.scalar corrcoef cos_ cosh_ cov digamma_ div.rscalar div.scalar
    div_.scalar divide.scalar divide_.scalar dropout dropout1d dropout1d_ dropout2d dropout2d_ dropout3d dropout3d_
    dropout_ erf_ erfc_ erfinv_ feature_alpha_dropout feature_alpha_dropout_ fill_diagonal_ gaussian_nll_loss
    hardsigmoid_ hardswish_ hardtanh_ hinge_embedding_loss kron kthvalue l1_loss lgamma_ linalg.cond log10_ log1p_
    log2_ log_ logit_ margin_ranking_loss max.dim median.dim min.dim mish_ mode msort mul.rscalar mul.scalar mul_
    mul_.scalar multilabel_soft_margin_loss multiply.scalar multiply_ multiply_.scalar nan_to_num_ nanmedian.dim
    nanquantile pad.circular pad_sequence pow_.scalar quantile relu6_ renorm_ rms_norm silu_ sin_ sinc_ sinh_ sort
    special.ndtr square_ stft tanhshrink threshold_ topk trapezoid trapz triplet_margin_loss true_divide.scalar
    true_divide_.scalar xlogy_.scalar
"""
KEEP_MORE: Final = frozenset(_NAMES.split())

id: inplace-module
title: A layer with inplace=True overwrites a saved tensor
kind: inplace-flag
signature:
  # Only the in-place forms of these activations leave their name on a saved tensor.
  - nodes: [Relu1, LeakyRelu1, Elu1, Celu1]
  # From torch 1.10 a saved input is named after the last write to it.
  - nodes: [Relu]
    saved_by_other: true
  - nodes: [Relu, Sigmoid, Tanh, Softmax, Mul, Hardtanh, Silu, Hardswish]
    shared: true
strategies: [drop-flag, clone-before-write, clone-saved]
references:
  - https://github.com/pytorch/pytorch/pull/63089

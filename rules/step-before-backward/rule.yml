id: step-before-backward
title: step() between a forward pass and its backward pass
kind: early-step
torch: {since: "1.5"}
signature:
  # A linear layer's weight, transposed. One step writes once, or twice with AdamW.
  - nodes: [T, AsStrided]
    ranks: [2]
    expected: {min: 1}
    writes: {min: 1, max: 2}
  - nodes: [T]
  # A convolution's weight.
  - unnamed: true
    ranks: [4, 5]
    expected: {min: 1}
    writes: {min: 1, max: 2}
  - unnamed: true
    shared: true
strategies: [detach-input, detach-carried, backward-inputs, recompute, reorder]
references:
  - https://github.com/pytorch/pytorch/issues/37573
  - https://github.com/pytorch/pytorch/pull/33640
  - https://github.com/pytorch/pytorch/pull/34211

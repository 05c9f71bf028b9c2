id: inplace-shape-change
title: In-place change of a saved tensor's shape
kind: shape-write
signature:
  # Overload numbers drift between versions; 0 is always the out-of-place form.
  - nodes: [Unsqueeze1, Squeeze3, Squeeze4, Squeeze5, Transpose1, T1]
  - nodes: [Squeeze2, Relu, Sigmoid, Tanh, Softmax]
    shared: true
strategies: [out-of-place, clone-saved]
references:
  - https://github.com/pytorch/pytorch/issues/58500

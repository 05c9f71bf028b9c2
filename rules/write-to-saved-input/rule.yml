id: write-to-saved-input
title: Write to a tensor that an op saved as its input
kind: input-write
signature:
  # These ops save no result, so the tensor was saved as the input of another.
  - nodes: [Add, Add1, Sub, Sub1, Mul, Mul1, Div, Div1, MaskedFill, Clamp, Clamp1]
  # A linear layer saves a flattened view of its input, which is at version 0 where a weight is not.
  - nodes: [AsStrided, View]
    expected: {max: 0}
    shared: true
  - unnamed: true
    shared: true
strategies: [out-of-place, clone-before-write, clone-saved]
references:
  - https://github.com/pytorch/pytorch/issues/58500
  - https://github.com/pytorch/pytorch/pull/59837

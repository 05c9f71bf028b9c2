id: write-after-activation
title: Write to the output of an op that saves it
kind: output-write
signature:
  - nodes: [Relu, Sigmoid, Tanh, Softmax, LogSoftmax, Exp, Sqrt, Rsqrt, Reciprocal]
strategies: [out-of-place, clone-before-write, clone-saved]
references:
  - https://github.com/pytorch/pytorch/issues/63027
  - https://github.com/pytorch/pytorch/pull/63089

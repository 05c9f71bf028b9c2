id: write-through-view
title: Write through a view, slice or index
kind: view-write
signature:
  - nodes: [CopySlices, IndexPut, Select, Slice]
  # A linear layer's weight is printed the same way, but has two dimensions; that of Conv1d has four.
  - nodes: [AsStrided]
    ranks: [0, 1, 3, 5]
  - nodes: [AsStrided, Relu, Sigmoid, Tanh, Softmax, Exp]
    shared: true
  - unnamed: true
    shared: true
strategies: [out-of-place, clone-before-write, clone-saved]
references:
  - https://github.com/pytorch/pytorch/issues/58500

id: parameter-update
title: Weights are clipped, averaged or updated by hand before the backward pass
kind: parameter-write
signature:
  - nodes: [T, AsStrided]
    shared: true
  - unnamed: true
    shared: true
strategies: [clone-saved, reorder, detach-input, detach-carried, recompute]

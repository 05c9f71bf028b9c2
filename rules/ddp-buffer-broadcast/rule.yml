id: ddp-buffer-broadcast
title: A second DistributedDataParallel forward pass overwrites saved buffers
kind: ddp-broadcast
torch: {before: "2.12"}
signature:
  # Batch norm statistics in the first iteration: written at construction, by DDP's set-up and by each forward pass.
  - unnamed: true
    ranks: [1]
    expected: {min: 3, max: 5}
    writes: {min: 1, max: 2}
  - unnamed: true
    shared: true
strategies: [no-broadcast]
references:
  - https://github.com/pytorch/pytorch/issues/175024
  - https://github.com/pytorch/pytorch/pull/175851

id: ddp-buffer-broadcast
title: A second DistributedDataParallel forward pass overwrites saved buffers
kind: ddp-broadcast
torch: {before: "2.12"}
signature:
  # Batch norm statistics in the first iteration. Construction, DDP's set-up, loading a checkpoint and each earlier
  # call have written them, where a weight that an early step() changes is still at version 1.
  - unnamed: true
    ranks: [1]
    dtypes: [float32, float16]
    expected: {min: 2, max: 9}
    writes: {min: 1, max: 1}
  - unnamed: true
    shared: true
strategies: [no-broadcast]
references:
  - https://github.com/pytorch/pytorch/issues/175024
  - https://github.com/pytorch/pytorch/pull/175851

id: buffer-update
title: A buffer or queue is updated before the backward pass
kind: buffer-write
signature:
  - unnamed: true
    shared: true
strategies: [clone-saved, reorder]

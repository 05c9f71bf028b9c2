id: write-to-untracked-view
title: A write to a view that was taken without gradients
kind: untracked-view-write
signature:
  - wordings: [untracked-view]
strategies: [no-grad, out-of-place, drop-flag, clone-before-write]
roles:
  line: writes to a view that was taken while gradients were off, or to its base
  origin: takes that view

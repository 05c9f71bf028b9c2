id: parameter-edit
title: A parameter set or updated while gradients are on
kind: leaf-edit
signature:
  - wordings: [leaf, view-of-leaf, moved-leaf]
strategies: [no-grad, out-of-place, drop-flag, clone-before-write, clone-view]
roles:
  line: writes to a leaf tensor that requires grad
  origin: makes that leaf

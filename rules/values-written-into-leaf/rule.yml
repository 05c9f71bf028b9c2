id: values-written-into-leaf
title: Trained values written into a tensor that requires grad
kind: leaf-fill
signature:
  - {wordings: [leaf, view-of-leaf, moved-leaf], shared: true}
strategies: [drop-requires-grad, out-of-place, clone-before-write, no-grad]
roles:
  line: writes values that need a gradient into a leaf tensor that requires grad
  origin: makes that leaf

id: parameter-edit
title: A parameter set or updated while gradients are on
kind: leaf-edit
signature:
  - wordings: [leaf, view-of-leaf, moved-leaf]
roles:
  line: writes to a leaf tensor that requires grad
  origin: makes that leaf

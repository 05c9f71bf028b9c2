id: input-overlaps-target
title: A write whose input overlaps its target
kind: self-overlap
signature:
  - wordings: [overlapping-input]
strategies: [clone-source]
roles:
  line: writes to a tensor while it reads the same memory
  origin: takes the part that is read

id: write-to-expanded
title: A write to the result of `expand`
kind: expanded-write
signature:
  - wordings: [repeated-elements]
strategies: [clone-view]
roles:
  line: writes to a tensor whose elements share memory
  origin: expands that tensor

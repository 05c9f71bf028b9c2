id: write-to-chunk
title: A write to a piece of `chunk`, `split` or `unbind`
kind: piece-write
signature:
  - wordings: [multiple-views]
roles:
  line: writes to one of several views that a single call returned, or to their base
  origin: takes those views

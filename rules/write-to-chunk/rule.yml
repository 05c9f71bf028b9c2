id: write-to-chunk
title: A write to a piece of `chunk`, `split` or `unbind`
kind: piece-write
signature:
  - wordings: [multiple-views]
strategies: [out-of-place, drop-flag, clone-before-write, clone-view, ordinary-view, no-grad]
roles:
  line: writes to one of several views that a single call returned, or to their base
  origin: takes those views

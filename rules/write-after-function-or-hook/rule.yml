id: write-after-function-or-hook
title: A write to a view from a custom Function or a backward hook
kind: function-view-write
signature:
  - wordings: [function-view]
strategies: [out-of-place, drop-flag, clone-before-write, clone-view]
roles:
  line: writes to a view that a custom Function or a full backward hook returned
  origin: sets that up

id: write-to-inference-tensor
title: A write to a tensor from `inference_mode`, after the block
kind: inference-write
torch: {since: "1.9"}
signature:
  - wordings: [inference-written]
strategies: [no-grad, out-of-place, clone-before-write]
roles:
  line: writes to a tensor that was made in inference mode
  origin: turns that mode on

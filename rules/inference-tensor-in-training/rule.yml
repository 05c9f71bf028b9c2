id: inference-tensor-in-training
title: A tensor from `inference_mode`, used in training
kind: inference-use
torch: {since: "1.9"}
signature:
  - wordings: [inference-saved, inference-tracked]
strategies: [no-grad, clone-saved]
roles:
  line: hands autograd a tensor that was made in inference mode
  origin: turns that mode on

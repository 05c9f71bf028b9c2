id: graph-carried-across-iterations
title: A graph carried from one iteration into the next
kind: carried-graph
torch: {since: "1.5"}
signature:
  # The same weights as after an early step(), so the message cannot tell the two apart.
  - nodes: [T, AsStrided]
    shared: true
  - unnamed: true
    shared: true
strategies: [detach-carried, recompute, reorder]
references:
  - https://github.com/pytorch/pytorch/pull/33640

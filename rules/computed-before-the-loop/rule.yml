id: computed-before-the-loop
title: A graph from before the loop, used in every iteration
kind: hoisted-graph
signature:
  - {wordings: [freed-graph], shared: true}
strategies: [retain-graph, detach-carried, recompute]
roles:
  line: computes a tensor once, whose graph every iteration's backward call needs
  origin: uses it in the loop

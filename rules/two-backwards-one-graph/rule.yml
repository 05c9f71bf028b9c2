id: two-backwards-one-graph
title: Two backward calls through one forward pass
kind: shared-graph
signature:
  - {wordings: [freed-graph], shared: true}
strategies: [use-fresh, one-backward, detach-input, retain-graph, recompute]
roles:
  line: needs a graph that an earlier backward call has freed
  origin: makes that earlier call, or its loss

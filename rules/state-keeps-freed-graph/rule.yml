id: state-keeps-freed-graph
title: State that takes a freed graph into the next iteration
kind: kept-state
signature:
  - wordings: [freed-graph]
strategies: [reset-carried, retain-graph, detach-carried]
roles:
  line: takes a tensor from an earlier iteration, whose graph is already freed
  origin: keeps that tensor, with its graph

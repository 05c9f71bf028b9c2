id: loop-carried-write
title: A loop overwrites the state or mask that an earlier pass saved
kind: loop-write
signature:
  # Masks are saved by masked_fill, where and boolean indexing.
  - dtypes: [bool, uint8]
  - nodes: [AsStrided, CopySlices, CopyBackwards, IndexPut, Select, Slice, Add]
    shared: true
  - unnamed: true
    shared: true
strategies: [out-of-place, clone-saved, clone-before-write]

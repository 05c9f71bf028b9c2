model:
  mel_bins: 40
  channels: 32
  blocks: 2
  keywords: 12
  speakers: 5
train:
  batch_size: 16
  steps: 3
  learning_rate: 0.01

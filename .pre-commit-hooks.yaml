- id: inplace-doctor
  name: inplace-doctor
  description: Finds in-place writes that would make PyTorch's backward() fail.
  entry: inplace-doctor scan --quick
  language: python
  files: \.(py|ipynb)$
  # One process reads the project once, and two could not both write a file with --fix.
  require_serial: true
  # Or a warning of what was left unchecked would show only beside a finding.
  verbose: true

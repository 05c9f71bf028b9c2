# The App's manifest. GitHub does not read this file: `inplace-doctor setup` submits it, with your server's URLs.
name: inplace-doctor
description: Finds the line behind PyTorch's "modified by an inplace operation" and related autograd errors, and patches it.
public: false

default_events:
  - issues # an opened or edited issue may hold the error
  - issue_comment # so may a comment, and /diagnose is written there

default_permissions:
  # Every App has this. It tells whether a commenter has write access, and lists the tags.
  metadata: read

  # Reads the thread; posts and edits the one comment; reacts to commands.
  issues: write

  # Read: downloads the source and .github/inplace-doctor.yml.
  # Write: creates the commit and the inplace-doctor/* branch of a pull request. A comment-only App has "read".
  contents: write

  # Finds a cause's pull request, or opens and labels it. A comment-only App does not have this.
  pull_requests: write

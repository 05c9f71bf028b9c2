name: inplace-doctor
description: Answers issues about PyTorch's "modified by an inplace operation" error with the line and a patch.
branding:
  icon: activity
  color: orange

inputs:
  token:
    description: Reads the issue and the source, comments, and opens pull requests.
    default: ${{ github.token }}
  replay:
    description: Set to "true" to install CPU torch and check each finding's op chain on it.
    default: "false"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    # Both steps run outside the workspace, so that nothing from a checkout can be imported.
    - name: Install inplace-doctor
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        REPLAY: ${{ inputs.replay }}
      run: |
        "$PYTHON" -I -m venv inplace-doctor-venv
        pip=(inplace-doctor-venv/bin/pip install --quiet --disable-pip-version-check)
        if [ "$REPLAY" = true ]; then
          "${pip[@]}" --index-url https://download.pytorch.org/whl/cpu --constraint "$GITHUB_ACTION_PATH/constraints.txt" torch
          "${pip[@]}" "${GITHUB_ACTION_PATH}[torch]"
        else
          "${pip[@]}" "$GITHUB_ACTION_PATH"
        fi

    # The event is read from its file. No text from the issue is ever put into a script.
    - name: Answer the event
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
      run: inplace-doctor-venv/bin/inplace-doctor receive

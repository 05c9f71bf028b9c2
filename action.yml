name: inplace-doctor
description: Finds the line behind PyTorch's "modified by an inplace operation" error, in issues and pull requests.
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
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.14"
        update-environment: false

    # Both steps run outside the workspace, so that nothing from a checkout can be imported.
    - name: Install inplace-doctor
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        REPLAY: ${{ inputs.replay }}
      run: |
        # setup-python leaves this unset, and on a self-hosted runner its Python needs it to start.
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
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
        # For the link to the tracer. In a composite action, `run` does not get these two.
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        inplace-doctor-venv/bin/inplace-doctor receive

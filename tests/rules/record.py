"""Records an example's stderr on an older torch: python -m tests.rules.record OLD_PYTHON SCRIPT..."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.programs.runner import ERROR, LOOPBACK


def record(python, script):
    options = {"capture_output": True, "text": True, "env": os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK}}
    version = subprocess.run([python, "-c", "import torch; print(torch.__version__)"], check=True, **options).stdout
    stderr = subprocess.run([python, script.name], cwd=script.parent, check=False, **options).stderr
    if ERROR not in stderr:
        sys.exit(f"{script} does not raise the in-place error on torch {version.strip()}:\n{stderr}")
    stderr = re.sub(r'File "[^"]*/site-packages/', 'File "/venv/site-packages/', stderr)
    stderr = stderr.replace(f"{script.parent.resolve()}/", "")
    script.with_name("recorded.txt").write_text(f"torch {version.strip()}\n\n{stderr}", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for name in sys.argv[2:]:
        record(sys.argv[1], Path(name))

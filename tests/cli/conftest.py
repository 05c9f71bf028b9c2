import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.render.samples import MESSAGE, SOURCE

ROOT = Path(__file__).parents[2]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/net.py").write_bytes(SOURCE)
    (tmp_path / "error.log").write_text(MESSAGE)
    return tmp_path


@pytest.fixture
def cli(project):
    """Runs the command line in `project`. The analysis is `toy_doctor`'s unless `module` says otherwise."""

    def run(*arguments, stdin=b"", module="tests.cli.toy_doctor", stdout=subprocess.PIPE, **settings):
        unset = ("GITHUB_TOKEN", "NO_COLOR", "FORCE_COLOR")
        environment = {name: value for name, value in os.environ.items() if name not in unset}
        environment |= {"PYTHONPATH": str(ROOT), "GITHUB_API_URL": "http://127.0.0.1:9", **settings}
        command = [sys.executable, "-m", module, *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, stdout=stdout, stderr=subprocess.PIPE, cwd=project, env=environment, timeout=120
        )
        assert b"Traceback" not in done.stderr, done.stderr.decode(errors="replace")
        return done

    return run

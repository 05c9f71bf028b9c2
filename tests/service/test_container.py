"""Holds the Dockerfile and the compose file to the program, which needs no Docker engine."""

import json
import re
import subprocess
import sys
import tomllib

import yaml
from typer.main import get_command

from bot.app.settings import load_settings
from bot.cli.app import build_app
from tests.service.processes import ROOT, environment, free_port


def test_the_health_check_tells_a_running_server_from_none(app):
    _, *arguments = json.loads(re.search(r"HEALTHCHECK[^[]*(\[.*)", (ROOT / "Dockerfile").read_text())[1])

    def status(port):
        return subprocess.run([sys.executable, *arguments], env=environment({"PORT": port})).returncode

    assert status(app.serve("--no-worker").wait_for("listening")["port"]) == 0
    assert status(free_port()) == 1


def test_the_build_context_holds_all_that_the_wheel_is_made_of():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    allowed = set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert allowed >= {*wheel["only-include"], *wheel["force-include"], project["project"]["readme"], "hatch_build.py"}


def test_compose_runs_real_commands_and_waits_for_their_drain():
    services = yaml.safe_load((ROOT / "compose.yml").read_text())["services"]
    for service in (services["web"], services["worker"]):
        name, *options = service["command"]
        get_command(build_app([name])).commands[name].make_context(name, options)
        settings = load_settings(values=service["environment"])
        assert settings.database_url.startswith("postgresql")
        assert int(service["stop_grace_period"].removesuffix("s")) > settings.drain_seconds + 5

"""Registers the App through GitHub's manifest flow, with a page on loopback as the go-between."""

from __future__ import annotations

import hmac
import ipaddress
import os
import re
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response, render_template_string, request
from werkzeug.serving import WSGIRequestHandler, make_server

from bot.app.serving.envfile import write_env
from bot.app.serving.listener import listen
from bot.app.serving.manifest import build_manifest
from bot.app.settings import SettingsError, is_base_url, read_environment
from bot.github import GitHubError
from bot.github.admin import NewApp, convert_manifest

CREDENTIALS = ("APP_ID", "PRIVATE_KEY", "PRIVATE_KEY_PATH", "WEBHOOK_SECRET")
_LOOPBACK = "127.0.0.1"
_FLOW_SECONDS = 3600  # GitHub's limit for the whole flow


@dataclass(frozen=True)
class Plan:
    public_url: str
    web_url: str
    api_url: str
    env_file: Path
    organization: str | None = None
    name: str | None = None
    pull_requests: bool = False
    public: bool = False
    replace: bool = False


def validate(plan: Plan) -> None:
    """Everything that can be known beforehand, since GitHub hands out the key only once."""
    problems = []
    if not is_base_url(plan.public_url):
        problems.append("--url must be an http:// or https:// address without a password or a query.")
    elif _is_loopback(urlsplit(plan.public_url).hostname or ""):
        problems.append("--url must be an address that GitHub can reach, not this machine's loopback.")
    if not is_base_url(plan.web_url):
        problems.append("--github-url must be an address such as https://github.example.com.")
    if plan.organization is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]*", plan.organization):
        problems.append("--org must be the organisation's login, as it appears in its address.")
    if plan.env_file.is_dir() or not os.access(plan.env_file.resolve().parent, os.W_OK):
        problems.append(f"{plan.env_file} cannot be written. Run setup in a folder of your own.")
    if shadowing := [name for name in CREDENTIALS if os.environ.get(name)]:
        problems.append(f"The environment sets {', '.join(shadowing)}, which would override .env. Unset it first.")
    elif not plan.replace and (held := [name for name in CREDENTIALS if name in read_environment(plan.env_file)]):
        problems.append(
            f"{plan.env_file} already holds {', '.join(held)}. "
            "Pass --force to register another App; the old values then stay in the file as comments."
        )
    if problems:
        raise SettingsError(problems)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def register_app(plan: Plan, port: int, show_page: Callable[[str], None]) -> NewApp:
    """Blocks until the browser has come back from GitHub and the credentials are saved."""
    validate(plan)
    try:
        listener = listen(_LOOPBACK, port)
    except OSError as error:
        raise SettingsError([f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."]) from None
    with listener:
        flow = _Flow(plan, f"http://{_LOOPBACK}:{listener.getsockname()[1]}")
        server = make_server(_LOOPBACK, 0, flow.app, threaded=True, request_handler=_Quiet, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            show_page(flow.start_url)
            flow.finished.wait(_FLOW_SECONDS)
        finally:
            server.shutdown()
    if flow.created is None or not flow.saved:
        raise SettingsError([flow.problem or "GitHub did not send the browser back within an hour. Run setup again."])
    return flow.created


class _Quiet(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The request line holds the code that buys the App's key."""


class _Flow:
    def __init__(self, plan: Plan, base_url: str) -> None:
        self._plan = plan
        self._base_url = base_url
        self._state = secrets.token_urlsafe(24)
        self._lock = threading.Lock()
        self.start_url = f"{base_url}/?state={self._state}"
        self.finished = threading.Event()
        self.created: NewApp | None = None
        self.saved = False
        self.problem: str | None = None
        self.app = Flask(__name__, static_folder=None)
        self.app.before_request(self._require_state)
        self.app.get("/")(self._start)
        self.app.get("/created")(self._finish)

    def _require_state(self) -> Response | None:
        # On the first page too, or another user of this machine could read the state and plant an App of theirs.
        if hmac.compare_digest(request.args.get("state", "").encode(), self._state.encode()):
            return None
        return self._page(403, problem="This link is not from the running setup. Open the address that it printed.")

    def _start(self) -> Response:
        plan = self._plan
        manifest = build_manifest(
            plan.public_url,
            f"{self._base_url}/created",
            name=plan.name,
            pull_requests=plan.pull_requests,
            public=plan.public,
        )
        owner = f"/organizations/{plan.organization}" if plan.organization else ""
        return self._page(200, manifest=manifest, action=f"{plan.web_url}{owner}/settings/apps/new?state={self._state}")

    def _finish(self) -> Response:
        if not (code := request.args.get("code")):
            return self._page(400, problem="GitHub sent no code. Open the address that setup printed, and try again.")
        with self._lock:
            try:
                self.created = self.created or convert_manifest(self._plan.api_url, code)
                if not self.saved:
                    self._save(self.created)
            except GitHubError as error:
                self.problem = f"GitHub did not hand over the credentials ({error}). Reload this page to try again."
                return self._page(502, problem=self.problem)
            except (OSError, UnicodeDecodeError) as error:
                # The key exists only in this process now, so keep running.
                self.problem = f"{self._plan.env_file} could not be written ({error}). Mend that and reload this page."
                return self._page(500, problem=self.problem)
        page = self._page(200, created=self.created, env_file=self._plan.env_file.absolute())
        page.call_on_close(self.finished.set)
        return page

    def _save(self, app: NewApp) -> None:
        values = {
            "APP_ID": app.app_id,
            "PRIVATE_KEY": "\\n".join(app.private_key.splitlines()),
            "WEBHOOK_SECRET": app.webhook_secret or "",
            "GITHUB_API_URL": self._plan.api_url,
            "PUBLIC_URL": self._plan.public_url,
        }
        write_env(self._plan.env_file, values, unset=CREDENTIALS)
        self.saved = True

    def _page(self, status: int, **context: object) -> Response:
        template = resources.files(__package__).joinpath("setup.html").read_text(encoding="utf-8")
        headers = {"Cache-Control": "no-store", "Referrer-Policy": "origin", "X-Frame-Options": "DENY"}
        return Response(render_template_string(template, plan=self._plan, **context), status, headers)

"""The stand-in's HTTP server: authentication, faults and the record of its traffic."""

import json
import re
import secrets
import threading
import time
from dataclasses import dataclass

import jwt
import requests
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

from tests.standin import app_routes, compare_routes, faults, issue_routes, source_routes  # noqa: F401 (for routes)
from tests.standin.routing import URLS, ApiError, Call, Reply
from tests.standin.shapes import Shapes
from tests.standin.state import WITH_PULL_REQUESTS, App, Installation, Repository, Token
from tests.standin.webhooks import Delivery, build_event


@dataclass
class Exchange:
    method: str
    path: str
    query: dict
    json: object
    template: str | None = None  # None: no such endpoint
    in_api: bool = True
    reply: Reply | None = None
    injected: bool = False


class _QuietHandler(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log(self, *arguments):
        pass


class StandIn:
    def __init__(self, *, enterprise=False, port=0, record=True):
        self._server = make_server("127.0.0.1", port, self._serve, threaded=True, request_handler=_QuietHandler)
        self._prefix = "/api/v3" if enterprise else ""
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = self.url + self._prefix
        self.shapes = Shapes(self.url, self.api_url)
        self.lock = threading.RLock()  # held while a request reads or changes the state
        self.app = App()
        self.allows_loopback_webhooks = False  # in a manifest; GitHub does not
        self.names_last_page = True  # GitHub leaves that link out of some lists
        self.installations, self.repositories, self.tokens, self.links = {}, {}, {}, {}
        self.manifests, self.registrations, self.codes = [], {}, {}
        self.deliveries, self.traffic = [], []
        self.faults_injected = 0
        self._record = record
        self._faults, self._random_faults = [], None

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()

    def environment(self):
        """The settings that point the App here."""
        return {
            "APP_ID": str(self.app.id),
            "PRIVATE_KEY": self.app.private_key,
            "WEBHOOK_SECRET": self.app.webhook_secret,
            "GITHUB_API_URL": self.api_url,
        }

    def add_repository(self, full_name, files=None, *, permissions=WITH_PULL_REQUESTS, **settings):
        """Repositories of one owner share an installation. "maintainer" can write; no files make it empty."""
        owner = full_name.partition("/")[0]
        with self.lock:
            installation = next((each for each in self.installations.values() if each.account == owner), None)
            installation = installation or Installation(owner, dict(permissions))
            self.installations[installation.id] = installation
            repo = Repository(full_name, installation, roles={"maintainer": "write"}, **settings)
            self.repositories[repo.id] = repo
        if files:
            repo.push(files)
        return repo

    def actions_token(self, repo, permissions=WITH_PULL_REQUESTS):
        return self._issue_token("ghs", Token("github-actions[bot]", dict(permissions), {repo.id}))

    def user_token(self, login):
        return self._issue_token("ghp", Token(login, dict(WITH_PULL_REQUESTS)))

    def event(self, subject, action=None, *, sender=None, installed=True):
        """The event for an issue or a comment as it is now. A workflow's event has `installed=False`."""
        return build_event(self.shapes, self.app.webhook_secret, subject, action, sender, installed)

    def deliver(self, event, url=None, *, redelivery=False):
        """Posts the event once, as GitHub does, and logs how that went."""
        started = time.perf_counter()
        try:
            status = requests.post(
                url or self.app.webhook_url, event.body, headers=event.headers, timeout=10
            ).status_code
        except requests.RequestException:
            status = 0
        with self.lock:
            self.deliveries.append(Delivery(event, status, time.perf_counter() - started, redelivery))
            return self.deliveries[-1]

    def fail(self, method, pattern, status=502, *, after_write=False, times=1):
        self._faults.append(faults.Fault(method, pattern, faults.server_error(status), after_write, times))

    def refuse(self, method, pattern, status, message, *, times=1):
        self._faults.append(faults.Fault(method, pattern, ApiError(status, message).reply, times=times))

    def cut_short(self, method, pattern, *, after_write=False):
        self._faults.append(faults.Fault(method, pattern, faults.cut_short(), after_write))

    def rate_limit(self, method="*", pattern="", *, status=403, wait=60, primary=False, times=1, installation=None):
        reply = faults.rate_limit(status, wait, primary)
        self._faults.append(faults.Fault(method, pattern, reply, times=times, installation=installation))

    def before(self, method, pattern, action, *, times=1):
        """Calls `action()` when a matching request arrives. It may block, or make requests of its own."""
        self._faults.append(faults.Fault(method, pattern, times=times, action=action))

    def fail_at_random(self, share, seed=0):
        self._random_faults = faults.RandomFaults(share, seed)

    @property
    def writes(self):
        """The calls that tried to change a repository."""
        return [each for each in self.traffic if each.method != "GET" and each.path.startswith("/repos")]

    def violations(self):
        """Where the traffic so far departs from GitHub's OpenAPI description."""
        from tests.standin.openapi import violations

        return [problem for exchange in list(self.traffic) for problem in violations(exchange)]

    def can_see(self, token, repo):
        return not repo.private or self._covers(token, repo)

    def _covers(self, token, repo):
        return (
            token is not None
            and token.installation in (None, repo.installation)
            and (token.repository_ids is None or repo.id in token.repository_ids)
        )

    def _issue_token(self, prefix, token):
        text = f"{prefix}_{secrets.token_hex(18)}"
        self.tokens[text] = token
        return text

    @Request.application
    def _serve(self, request):
        path = request.path.removeprefix(self._prefix)
        exchange = Exchange(request.method, path, request.args.to_dict(), request.get_json(silent=True))
        fault = self._take_fault(request, path)
        if fault and fault.action:
            fault.action()
        with self.lock:
            if not (fault and fault.reply) or fault.after_write:
                try:
                    exchange.reply = self._answer(request, exchange)
                except ApiError as error:
                    exchange.reply = error.reply
            if fault and fault.reply:
                exchange.reply, exchange.injected = fault.reply, True
                self.faults_injected += 1
            if self._record:
                self.traffic.append(exchange)
            reply = exchange.reply
            body = reply.body if reply.body is None or isinstance(reply.body, bytes) else json.dumps(reply.body)
        response = Response(body, reply.status, content_type="application/json; charset=utf-8")
        response.headers.update(reply.headers)
        return response

    def _take_fault(self, request, path):
        token = self.tokens.get(_bearer(request))
        with self.lock:
            for fault in self._faults:
                if fault.applies(request.method, path, token and token.installation):
                    fault.times -= 1
                    return fault
            return self._random_faults and self._random_faults.draw()

    def _answer(self, request, exchange):
        path = exchange.path
        # A renamed repository redirects to its ID, a form that the description leaves out.
        if (by_id := re.match(r"/repositories/(\d+)", path)) and int(by_id[1]) in self.repositories:
            path = f"/repos/{self.repositories[int(by_id[1])].full_name}{path[by_id.end() :]}"
        try:
            endpoint, arguments = URLS.bind("").match(path, request.method)
        except HTTPException:
            exchange.in_api = path != "/favicon.ico"
            raise ApiError(404, "Not Found") from None
        exchange.template, exchange.in_api = endpoint.template, endpoint.needs != "web"
        if exchange.in_api and not request.path.startswith(self._prefix):
            raise ApiError(404, "Not Found")
        call = Call(self, request, exchange.json)
        if endpoint.needs == "app":
            self._check_jwt(request)
        elif exchange.in_api:
            call.token = self._token(request)
        if "repo" in arguments:
            call.repo = self._repository(f"{arguments.pop('owner')}/{arguments.pop('repo')}", path, request)
            if endpoint.needs != "app":
                self._authorise(call, *endpoint.needs.split(":"))
        result = endpoint.function(call, **arguments)
        return result if isinstance(result, Reply) else Reply(200, result)

    def _check_jwt(self, request):
        required = {"require": ["exp", "iat", "iss"]}
        try:
            claims = jwt.decode(_bearer(request), self.app.key.public_key(), ["RS256"], options=required)
        except jwt.PyJWTError:
            raise ApiError(401, "A JSON web token could not be decoded") from None
        if not request.headers["Authorization"].startswith("Bearer ") or claims["exp"] > time.time() + 600:
            raise ApiError(401, "A JSON web token could not be decoded")
        if str(claims["iss"]) not in (str(self.app.id), self.app.client_id):
            raise ApiError(401, "'Issuer' claim ('iss') names no App with this key")

    def _token(self, request):
        if "Authorization" not in request.headers:
            return None
        token = self.tokens.get(_bearer(request))
        if token is None or token.expires_at < time.time() or (token.installation and token.installation.removed):
            raise ApiError(401, "Bad credentials")
        return token

    def _repository(self, name, path, request):
        repos = list(self.repositories.values())
        for repo in repos:
            if repo.full_name.lower() == name.lower():
                return repo
        for repo in repos:
            if name in repo.former_names:
                query = f"?{request.query_string.decode()}" if request.query_string else ""
                target = f"{self.api_url}/repositories/{repo.id}{path.removeprefix(f'/repos/{name}')}{query}"
                raise ApiError(301 if request.method == "GET" else 307, "Moved Permanently", {"Location": target})
        raise ApiError(404, "Not Found")

    def _authorise(self, call, permission, level):
        if not self.can_see(call.token, call.repo):
            raise ApiError(404, "Not Found")
        covered = self._covers(call.token, call.repo)
        if level == "read" and not covered:
            return
        if call.token is None:
            raise ApiError(401, "Requires authentication")
        if not covered or call.token.permissions.get(permission) not in (level, "write"):
            needs = {"X-Accepted-GitHub-Permissions": f"{permission}={level}"}
            raise ApiError(403, "Resource not accessible by integration", needs)
        if level == "write" and call.repo.archived:
            raise ApiError(403, "Repository was archived so is read-only.")


def _bearer(request):
    return request.headers.get("Authorization", "").partition(" ")[2]

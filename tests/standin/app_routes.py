"""The App's own endpoints: registration, tokens and webhook deliveries. Also the Action's own files."""

import html
import json
import re
import secrets
import threading
from urllib.parse import urlencode

from tests.standin.routing import REPO, ApiError, Reply, found, route
from tests.standin.shapes import timestamp
from tests.standin.state import App, Token, next_id


@route("GET", "/app", "app")
def get_app(call):
    return {**call.shapes.app(call.github.app), "installations_count": len(call.github.installations)}


@route("GET", "/app/installations", "app")
def list_installations(call):
    present = [each for each in call.github.installations.values() if not each.removed]
    return call.page(present, lambda each: call.shapes.installation(each, call.github.app))


@route("GET", REPO + "/installation", "app")
def get_installation(call):
    installation = call.repo.installation
    return call.shapes.installation(found(None if installation.removed else installation), call.github.app)


@route("POST", "/app/installations/{installation_id}/access_tokens", "app")
def create_token(call, installation_id):
    installation = found(call.github.installations.get(installation_id))
    if installation.removed:
        raise ApiError(404, "Not Found")
    if installation.suspended:
        raise ApiError(403, "This installation has been suspended")
    asked = call.json or {}
    permissions = asked.get("permissions") or installation.permissions
    if any(installation.permissions.get(name) not in (level, "write") for name, level in permissions.items()):
        raise ApiError(422, "The permissions requested are not granted to this installation.")
    repos = [call.github.repositories.get(number) for number in asked.get("repository_ids", [])]
    if any(repo is None or repo.installation is not installation for repo in repos):
        raise ApiError(422, "There is at least one repository that does not exist or is not accessible.")
    token = Token(call.github.app.login, dict(permissions), {repo.id for repo in repos} or None, installation)
    text = f"ghs_{call.github.app.id}_{secrets.token_urlsafe(90)}"
    call.github.tokens[text] = token
    narrowed = {"repositories": [call.shapes.repository(repo) for repo in repos]} if repos else {}
    return Reply(
        201, {"token": text, "expires_at": timestamp(token.expires_at), "permissions": permissions, **narrowed}
    )


@route("GET", "/user", "nothing")
def get_user(call):
    if call.token is None:
        raise ApiError(401, "Requires authentication")
    if call.token.login.endswith("[bot]"):
        raise ApiError(403, "Resource not accessible by integration")
    return call.shapes.profile(call.token.login)


@route("GET", "/app/hook/config", "app")
def get_hook(call):
    url = call.github.app.webhook_url
    return {"content_type": "json", "insecure_ssl": "0", "secret": "********", **({"url": url} if url else {})}


@route("GET", "/app/hook/deliveries", "app")
def list_deliveries(call):
    size, cursor = min(call.request.args.get("per_page", 30, int), 100), call.request.args.get("cursor", "")
    older = [each for each in call.github.deliveries[::-1] if not cursor or each.id < int(cursor.removeprefix("v1_"))]
    more = call.next_link(cursor=f"v1_{older[size - 1].id}") if len(older) > size else {}
    return Reply(200, [each.to_json() for each in older[:size]], more)


@route("POST", "/app/hook/deliveries/{delivery_id}/attempts", "app")
def redeliver(call, delivery_id):
    delivery = next((each for each in call.github.deliveries if each.id == delivery_id), None)
    if delivery is None:
        raise ApiError(422, "Validation Failed")
    threading.Thread(
        target=call.github.deliver, args=[delivery.event], kwargs={"redelivery": True}, daemon=True
    ).start()
    return Reply(202, {})


@route("POST", "/settings/apps/new", "web")
@route("POST", "/organizations/{org}/settings/apps/new", "web")
def confirm_manifest(call, org="operator"):
    try:
        manifest = json.loads(call.request.form["manifest"])
        manifest["url"], manifest["redirect_url"], manifest.get("hook_attributes", {"url": ""})["url"]
    except (KeyError, ValueError) as error:
        return _page(422, f"<h1>Invalid GitHub App configuration</h1><p>{html.escape(repr(error))}</p>")
    hook = manifest.get("hook_attributes", {}).get("url", "")
    if re.match(r"https?://(localhost|127\.0\.0\.1)\b", hook) and not call.github.allows_loopback_webhooks:
        return _page(422, "<h1>Invalid GitHub App configuration</h1><p>Hook url is not reachable</p>")
    draft = secrets.token_hex(8)
    call.github.manifests.append(manifest)
    call.github.registrations[draft] = (manifest, org, call.request.values.get("state"))
    name = html.escape(manifest.get("name", ""))
    form = f'<input name="name" value="{name}"><button id="create">Create GitHub App for {html.escape(org)}</button>'
    return _page(200, f'<form method="post" action="/settings/apps/create/{draft}">{form}</form>')


@route("POST", "/settings/apps/create/{draft}", "web")
def create_app(call, draft):
    manifest, owner, state = found(call.github.registrations.pop(draft, None))
    code = secrets.token_hex(20)
    call.github.codes[code] = App(
        id=next_id(),
        slug=re.sub(r"[^a-z0-9]+", "-", (call.request.form.get("name") or manifest.get("name", "app")).lower()),
        owner=owner,
        permissions={"metadata": "read", **manifest.get("default_permissions", {})},
        events=manifest.get("default_events", []),
        webhook_url=manifest.get("hook_attributes", {}).get("url"),
    )
    query = urlencode({"code": code, **({"state": state} if state else {})})
    return Reply(302, headers={"Location": f"{manifest['redirect_url']}?{query}"})


@route("POST", "/app-manifests/{code}/conversions", "nothing")
def convert_manifest(call, code):
    app = call.github.app = found(call.github.codes.pop(code, None))
    private = {"pem": app.private_key, "webhook_secret": app.webhook_secret, "client_secret": secrets.token_hex(20)}
    return Reply(201, {**call.shapes.app(app), **private})


@route("GET", "/apps/{slug}/installations/new", "web")
def install_page(call, slug):
    return _page(200, f"<h1>Install {html.escape(slug)}</h1>")


@route("GET", "/{account}/{project}/raw/{path}", "web")
def redirect_to_raw_file(call, account, project, path):
    return Reply(302, headers={"Location": f"{call.github.url}/raw-files/{account}/{project}/{path}"})


@route("GET", "/raw-files/{account}/{project}/{path}", "web")
def get_raw_file(call, account, project, path):
    public = {repo.full_name: repo for repo in call.github.repositories.values() if not repo.private}
    repo = found(public.get(f"{account}/{project}"))
    refs = (ref for ref in (*repo.branches, *repo.tags, *repo.objects.commits) if path.startswith(f"{ref}/"))
    ref = found(next(refs, None))
    return Reply(200, found(repo.files(ref).get(path[len(ref) + 1 :]))[1], {"Content-Type": "text/plain"})


def _page(status, body):
    return Reply(status, f"<!doctype html><title>GitHub</title>{body}".encode(), {"Content-Type": "text/html"})

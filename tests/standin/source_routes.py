"""The repository, its archives and its git data."""

import base64
import secrets

from tests.standin.git import FOLDER
from tests.standin.routing import REPO, ApiError, Reply, found, route


def _objects(call):
    if not call.repo.branches:
        raise ApiError(409, "Git Repository is empty.")
    return call.repo.objects


def _require(condition, message):
    if not condition:
        raise ApiError(422, message)


def _blob(call, sha):
    content = found(_objects(call).blobs.get(sha))
    encoded = {"size": len(content), "encoding": "base64", "content": base64.encodebytes(content).decode()}
    return {**call.shapes.git_object(call.repo, "blob", sha), **encoded}


def _tree(call, sha):
    entries = [
        {"path": name, "mode": mode, "type": "tree" if mode == FOLDER else "blob", "sha": inner}
        for name, (mode, inner) in found(_objects(call).trees.get(sha)).items()
    ]
    return {**call.shapes.git_object(call.repo, "tree", sha), "tree": entries, "truncated": False}


@route("GET", REPO, "metadata:read")
def get_repository(call):
    return call.shapes.repository(call.repo)


@route("GET", REPO + "/tags", "metadata:read")
def list_tags(call):
    def shape(name):
        commit = call.shapes.git_object(call.repo, "commit", call.repo.tags[name])
        archives = {f"{kind}_url": call.shapes.url(call.repo, f"/{kind}/{name}") for kind in ("tarball", "zipball")}
        return {"name": name, "node_id": f"T_{name}", "commit": commit, **archives}

    return call.page(list(call.repo.tags)[::-1], shape)


@route("GET", REPO + "/contents/{path}", "contents:read")
def get_content(call, path):
    commit = found(call.repo.resolve(call.request.args.get("ref", call.repo.default_branch)))
    _, sha = found(call.repo.objects.flatten(call.repo.objects.commits[commit].tree).get(path))
    blob = _blob(call, sha)
    if blob["size"] > 1024**2:
        blob.update(encoding="none", content="")
    links = {"_links": dict.fromkeys(["git", "html", "self"], blob["url"]), "git_url": None, "download_url": None}
    return {**blob, **links, "type": "file", "name": path.rpartition("/")[2], "path": path}


@route("GET", REPO + "/tarball/{ref}", "contents:read")
def get_tarball_link(call, ref):
    commit, signature = found(call.repo.resolve(ref)), "SIGNED" + secrets.token_hex(12)
    call.github.links[signature] = (call.repo, commit)
    link = f"{call.github.url}/codeload/{call.repo.full_name}/legacy.tar.gz/{commit}?token={signature}"
    return Reply(302, headers={"Location": link})


@route("GET", "/codeload/{path}", "web")
def download_tarball(call, path):
    if "Authorization" in call.request.headers:
        raise ApiError(400, "A signed link must be fetched without credentials")
    repo, commit = found(call.github.links.get(call.request.args.get("token")))
    root = f"{repo.full_name.replace('/', '-')}-{commit[:7]}"
    if root not in repo.tarballs:
        repo.tarballs[root] = repo.objects.tarball(commit, root, repo.export)
    return Reply(200, repo.tarballs[root], {"Content-Type": "application/x-gzip"})


@route("GET", REPO + "/git/ref/{ref}", "contents:read")
def get_branch(call, ref):
    _objects(call)
    name = ref.removeprefix("heads/")
    found(call.repo.branches.get(name))
    return call.shapes.branch(call.repo, name)


@route("POST", REPO + "/git/refs", "contents:write")
def create_branch(call):
    name = call.json["ref"].removeprefix("refs/heads/")
    _require(call.json["sha"] in _objects(call).commits, "Object does not exist")
    _require(name not in call.repo.branches, "Reference already exists")
    _require(name.rpartition("/")[0] not in call.repo.branches, "Reference update failed")
    _require(not call.repo.protects_branch_names, "Repository rule violations found")
    call.repo.branches[name] = call.json["sha"]
    return Reply(201, call.shapes.branch(call.repo, name))


@route("GET", REPO + "/git/blobs/{file_sha}", "contents:read")
def get_blob(call, file_sha):
    return _blob(call, file_sha)


@route("POST", REPO + "/git/blobs", "contents:write")
def create_blob(call):
    text = call.json["content"]
    sha = _objects(call).add_blob(base64.b64decode(text) if call.json.get("encoding") == "base64" else text.encode())
    return Reply(201, call.shapes.git_object(call.repo, "blob", sha))


@route("GET", REPO + "/git/trees/{tree_sha}", "contents:read")
def get_tree(call, tree_sha):
    return _tree(call, tree_sha)


@route("POST", REPO + "/git/trees", "contents:write")
def create_tree(call):
    objects, base = _objects(call), call.json.get("base_tree")
    _require(base is None or base in objects.trees, "Invalid tree info")
    files = objects.flatten(base) if base else {}
    for entry in call.json["tree"]:
        if entry["path"].startswith(".github/workflows/") and "workflows" not in call.token.permissions:
            raise ApiError(403, "Resource not accessible by integration")
        _require(entry["sha"] in objects.blobs, "tree.sha is not a valid blob")
        files[entry["path"]] = (entry["mode"], entry["sha"])
    return Reply(201, _tree(call, objects.add_tree(files)))


@route("GET", REPO + "/git/commits/{commit_sha}", "contents:read")
def get_commit(call, commit_sha):
    found(_objects(call).commits.get(commit_sha))
    return call.shapes.commit(call.repo, commit_sha)


@route("POST", REPO + "/git/commits", "contents:write")
def create_commit(call):
    objects, tree, parents = _objects(call), call.json["tree"], call.json.get("parents", [])
    _require(tree in objects.trees and set(parents) <= objects.commits.keys(), "Object does not exist")
    sha = objects.add_commit(tree, parents, call.json["message"], call.token.login)
    return Reply(201, call.shapes.commit(call.repo, sha))

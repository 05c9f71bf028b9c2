"""The comparison of two commits."""

from tests.standin.routing import REPO, ApiError, found, route


def _history(repo, sha):
    """Newest first."""
    commits = [sha]
    for commit in commits:
        commits += (parent for parent in repo.objects.commits[commit].parents if parent not in commits)
    return commits


def _commit(call, sha):
    inner = call.shapes.commit(call.repo, sha)
    links = dict.fromkeys(["url", "html_url", "comments_url"], call.shapes.url(call.repo, f"/commits/{sha}"))
    people = {"author": None, "committer": None}
    commit = {key: inner[key] for key in ("url", "author", "committer", "message", "tree")} | {"comment_count": 0}
    return {"sha": sha, "node_id": f"C_{sha}", **links, **people, "commit": commit, "parents": inner["parents"]}


def _file(call, path, before, after):
    status = "removed" if path not in after else "modified" if path in before else "added"
    links = dict.fromkeys(["blob_url", "raw_url", "contents_url"], call.shapes.url(call.repo))
    counts = dict.fromkeys(["additions", "deletions", "changes"], 0)
    return {"sha": None, "filename": path, "status": status, **links, **counts}


@route("GET", REPO + "/compare/{basehead}", "contents:read")
def compare(call, basehead):
    base, head = (_history(call.repo, found(call.repo.resolve(ref))) for ref in basehead.split("..."))
    common = next((sha for sha in head if sha in base), None)
    if common is None:
        raise ApiError(404, f"No common ancestor between {basehead}.")
    ahead, behind = [sha for sha in head if sha not in base], [sha for sha in base if sha not in head]
    before, after = call.repo.files(common), call.repo.files(head[0])
    changed = [path for path in sorted(before | after) if before.get(path) != after.get(path)]
    address = call.shapes.url(call.repo, f"/compare/{basehead}")
    return {
        **dict.fromkeys(["url", "html_url", "permalink_url", "diff_url", "patch_url"], address),
        "base_commit": _commit(call, base[0]),
        "merge_base_commit": _commit(call, common),
        "status": ("identical", "ahead", "behind", "diverged")[bool(ahead) + 2 * bool(behind)],
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "commits": [_commit(call, sha) for sha in ahead[::-1][: call.request.args.get("per_page", 250, int)]],
        "files": [_file(call, path, before, after) for path in changed[:300]],
    }

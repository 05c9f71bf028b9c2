"""Issues, comments, reactions, labels, roles and pull requests."""

from datetime import datetime

from tests.standin.routing import REPO, ApiError, Reply, found, route

MAX_BODY = 65_536
_PERMISSION_OF_ROLE = {"maintain": "write", "triage": "read"}


def _issue(call, number):
    issue = found(call.repo.issues.get(number))
    if issue.deleted:
        raise ApiError(410, "This issue was deleted")
    if issue.moved_to:
        if not call.github.can_see(call.token, issue.moved_to.repo):
            raise ApiError(404, "Not Found")
        rest = call.request.path.partition(f"/issues/{number}")[2]
        target = call.shapes.url(issue.moved_to.repo, f"/issues/{issue.moved_to.number}{rest}")
        raise ApiError(301 if call.request.method == "GET" else 307, "Moved Permanently", {"Location": target})
    return issue


def _comments(repo):
    return [comment for issue in list(repo.issues.values()) if not issue.deleted for comment in issue.comments]


def _comment(call, comment_id):
    return found(next((comment for comment in _comments(call.repo) if comment.id == comment_id), None))


def _body(call):
    if len(call.json["body"]) > MAX_BODY:
        raise ApiError(422, "Validation Failed", detail=f"Body is too long (maximum is {MAX_BODY} characters)")
    return call.json["body"]


def _refuse_if_locked(issue):
    if issue.locked:
        raise ApiError(403, "Unable to create comment because issue is locked.")


@route("GET", REPO + "/issues", "issues:read")
def list_issues(call):
    state, issues = call.request.args.get("state", "open"), list(call.repo.issues.values())
    listed = [each for each in issues if state in ("all", each.state) and not (each.deleted or each.moved_to)]
    return call.page(listed if call.request.args.get("direction") == "asc" else listed[::-1], call.shapes.issue)


@route("GET", REPO + "/issues/{issue_number}", "issues:read")
def get_issue(call, issue_number):
    return call.shapes.issue(_issue(call, issue_number))


@route("GET", REPO + "/issues/{issue_number}/comments", "issues:read")
def list_comments(call, issue_number):
    return call.page(_issue(call, issue_number).comments, call.shapes.comment)


@route("GET", REPO + "/issues/comments", "issues:read")
def list_all_comments(call):
    newest_first = call.request.args.get("direction") == "desc"
    since = datetime.fromisoformat(call.request.args.get("since", "1970-01-01T00:00:00Z")).timestamp()
    listed = [each for each in _comments(call.repo) if each.created_at >= since]
    return call.page(sorted(listed, key=lambda each: each.id, reverse=newest_first), call.shapes.comment)


@route("POST", REPO + "/issues/{issue_number}/comments", "issues:write")
def create_comment(call, issue_number):
    issue = _issue(call, issue_number)
    _refuse_if_locked(issue)
    return Reply(201, call.shapes.comment(issue.comment(call.token.login, _body(call))))


@route("PATCH", REPO + "/issues/comments/{comment_id}", "issues:write")
def edit_comment(call, comment_id):
    comment = _comment(call, comment_id)
    _refuse_if_locked(comment.issue)
    comment.body = _body(call)
    comment.edits += 1
    return call.shapes.comment(comment)


@route("DELETE", REPO + "/issues/comments/{comment_id}", "issues:write")
def delete_comment(call, comment_id):
    comment = _comment(call, comment_id)
    comment.issue.comments.remove(comment)
    return Reply(204)


@route("POST", REPO + "/issues/comments/{comment_id}/reactions", "issues:write")
def react(call, comment_id):
    comment, reaction = _comment(call, comment_id), (call.token.login, call.json["content"])
    _refuse_if_locked(comment.issue)
    is_new = reaction not in comment.reactions
    if is_new:
        comment.reactions.append(reaction)
    return Reply(201 if is_new else 200, call.shapes.reaction(comment, *reaction))


@route("POST", REPO + "/issues/{issue_number}/labels", "issues:write")
def add_labels(call, issue_number):
    issue = _issue(call, issue_number)
    issue.labels = list(dict.fromkeys([*issue.labels, *call.json["labels"]]))
    return call.shapes.labels(issue)


@route("DELETE", REPO + "/issues/{issue_number}/labels/{name}", "issues:write")
def remove_label(call, issue_number, name):
    issue = _issue(call, issue_number)
    issue.labels.remove(found(next((label for label in issue.labels if label.lower() == name.lower()), None)))
    return call.shapes.labels(issue)


@route("GET", REPO + "/collaborators/{username}/permission", "metadata:read")
def get_permission(call, username):
    found(None if username == "ghost" else username)
    role = call.repo.roles.get(username, "none" if call.repo.private else "read")
    return {"permission": _PERMISSION_OF_ROLE.get(role, role), "role_name": role, "user": None}


@route("GET", REPO + "/pulls", "pull_requests:read")
def list_pulls(call):
    head, state = call.request.args.get("head", ""), call.request.args.get("state", "open")
    listed = [issue for issue in call.repo.pulls[::-1] if state in ("all", issue.state)]
    if ":" in head:  # GitHub ignores a filter without the owner
        listed = [issue for issue in listed if f"{call.repo.owner}:{issue.pull.head}" == head]
    return call.page(listed, call.shapes.pull)


@route("POST", REPO + "/pulls", "pull_requests:write")
def create_pull(call):
    repo, head, base, draft = call.repo, call.json["head"], call.json["base"], call.json.get("draft", False)
    if call.token.login == "github-actions[bot]" and not repo.actions_may_open_pulls:
        raise ApiError(403, "GitHub Actions is not permitted to create or approve pull requests.")
    refusals = {
        "Pull requests are disabled": not repo.has_pull_requests,
        "No such branch": head not in repo.branches or base not in repo.branches,
        f"No commits between {base} and {head}": repo.branches.get(head) == repo.branches.get(base),
        "Draft pull requests are not supported in this repository.": draft and not repo.allows_drafts,
        f"A pull request already exists for {repo.owner}:{head}.": any(
            issue.pull.head == head and issue.state == "open" for issue in repo.pulls
        ),
    }
    for reason, applies in refusals.items():
        if applies:
            raise ApiError(422, "Validation Failed", detail=reason)
    opened = repo.open_pull(call.json["title"], _body(call), call.token.login, head, base, draft)
    return Reply(201, call.shapes.pull(opened))

"""State as the JSON that GitHub sends. The OpenAPI check holds these to GitHub's schemas."""

import zlib
from datetime import UTC, datetime

from tests.standin.git import COMMIT_TIME

_USER_LINKS = "avatar events followers following gists organizations received_events repos starred subscriptions"
_REPOSITORY_LINKS = (
    "archive assignees blobs branches clone collaborators comments commits compare contents contributors deployments "
    "downloads events forks git git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels "
    "languages merges milestones notifications pulls releases ssh stargazers statuses subscribers subscription svn "
    "tags teams trees"
)
_REPOSITORY_COUNTS = (
    "forks forks_count network_count open_issues open_issues_count size stargazers_count subscribers_count "
    "watchers watchers_count"
)
_PULL_LINKS = "comments commits html issue review_comment review_comments self statuses"


def timestamp(seconds=COMMIT_TIME):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _links(url, names):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def _node(number, created_at=COMMIT_TIME):
    created = timestamp(created_at)
    return {"id": number, "node_id": f"N_{number}", "created_at": created, "updated_at": created}


class Shapes:
    def __init__(self, web_url, api_url):
        self.web = web_url
        self.api = api_url

    def user(self, login):
        if login is None:
            return None
        url = f"{self.api}/users/{login}"
        return {
            **_links(url, _USER_LINKS),
            "id": zlib.crc32(login.encode()),
            "node_id": f"U_{login}",
            "login": login,
            "type": "Bot" if login.endswith("[bot]") else "User",
            "url": url,
            "html_url": f"{self.web}/{login}",
            "gravatar_id": "",
            "site_admin": False,
        }

    def profile(self, login):
        return {
            **self.user(login),
            **dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"]),
            **dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0),
            **dict.fromkeys(["created_at", "updated_at"], timestamp()),
        }

    def app(self, app):
        return {
            **_node(app.id),
            "slug": app.slug,
            "name": app.slug,
            "client_id": app.client_id,
            "owner": self.user(app.owner),
            "description": None,
            "external_url": self.web,
            "html_url": f"{self.web}/apps/{app.slug}",
            "permissions": app.permissions,
            "events": app.events,
        }

    def installation(self, installation, app):
        return {
            **_node(installation.id),
            **_links(f"{self.api}/app/installations/{installation.id}", "access_tokens html repositories"),
            "app_id": app.id,
            "app_slug": app.slug,
            # The description demands an enterprise's fields as well as a user's.
            "account": {**self.profile(installation.account), **dict.fromkeys(["name", "slug"], installation.account)},
            "target_id": self.user(installation.account)["id"],
            "target_type": "Organization",
            "single_file_name": None,
            "repository_selection": "selected",
            "permissions": installation.permissions,
            "events": app.events,
            "suspended_by": None,
            "suspended_at": timestamp() if installation.suspended else None,
        }

    def url(self, repo, rest=""):
        return f"{self.api}/repos/{repo.full_name}{rest}"

    def repository(self, repo):
        return {
            **_node(repo.id),
            **_links(self.url(repo), _REPOSITORY_LINKS),
            **dict.fromkeys(_REPOSITORY_COUNTS.split(), 0),
            **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
            **dict.fromkeys(["fork", "disabled", "has_discussions", "has_downloads", "has_pages"], False),
            **dict.fromkeys(["has_issues", "has_projects", "has_wiki"], True),
            "name": repo.full_name.partition("/")[2],
            "full_name": repo.full_name,
            "owner": self.user(repo.owner),
            "url": self.url(repo),
            "html_url": f"{self.web}/{repo.full_name}",
            "pushed_at": timestamp(),
            "default_branch": repo.default_branch,
            "private": repo.private,
            "archived": repo.archived,
            "has_pull_requests": repo.has_pull_requests,
        }

    def labels(self, issue):
        return [
            {
                **_node(zlib.crc32(name.encode())),
                **dict.fromkeys(["archived_at", "archived_by"]),
                "description": "",
                "name": name,
                "url": self.url(issue.repo, f"/labels/{name}"),
                "color": "ededed",
                "default": False,
            }
            for name in issue.labels
        ]

    def issue(self, issue):
        url = self.url(issue.repo, f"/issues/{issue.number}")
        pull = {"pull_request": {"url": url, **_links(url, "diff html patch")}} if issue.pull else {}
        return {
            **_node(issue.id, issue.created_at),
            **_links(url, "comments events labels"),
            **dict.fromkeys(["assignee", "closed_at", "milestone"]),
            **pull,
            "url": url,
            "html_url": f"{self.web}/{issue.repo.full_name}/issues/{issue.number}",
            "repository_url": self.url(issue.repo),
            "number": issue.number,
            "title": issue.title,
            "body": issue.body,
            "user": self.user(issue.author),
            "author_association": "NONE",  # as for a private member of the organisation, whatever their role
            "state": issue.state,
            "locked": issue.locked,
            "labels": self.labels(issue),
            "comments": len(issue.comments),
        }

    def comment(self, comment):
        repo, number = comment.issue.repo, comment.issue.number
        return {
            **_node(comment.id, comment.created_at),
            "url": self.url(repo, f"/issues/comments/{comment.id}"),
            "html_url": f"{self.web}/{repo.full_name}/issues/{number}#issuecomment-{comment.id}",
            "issue_url": self.url(repo, f"/issues/{number}"),
            "user": self.user(comment.author),
            "author_association": "NONE",
            "body": comment.body,
        }

    def reaction(self, comment, login, content):
        return {**_node(comment.id), "user": self.user(login), "content": content}

    def pull(self, issue):
        repo, url = issue.repo, self.url(issue.repo, f"/pulls/{issue.number}")
        side = {"repo": self.repository(repo), "user": self.user(repo.owner)}
        sides = {
            name: {**side, "ref": ref, "label": f"{repo.owner}:{ref}", "sha": repo.branches.get(ref, "0" * 40)}
            for name, ref in (("head", issue.pull.head), ("base", issue.pull.base))
        }
        return {
            **self.issue(issue),
            **sides,
            **_links(url, "commits diff issue patch review_comment review_comments statuses"),
            **dict.fromkeys(["auto_merge", "merge_commit_sha", "mergeable", "merged_by"]),
            **dict.fromkeys(["additions", "changed_files", "commits", "deletions", "review_comments"], 0),
            "_links": {name: {"href": url} for name in _PULL_LINKS.split()},
            "url": url,
            "html_url": f"{self.web}/{repo.full_name}/pull/{issue.number}",
            "draft": issue.pull.draft,
            "merged": issue.pull.merged,
            "merged_at": timestamp() if issue.pull.merged else None,
            "mergeable_state": "unknown",
            "maintainer_can_modify": False,
        }

    def git_object(self, repo, kind, sha):
        url = self.url(repo, f"/git/{kind}s/{sha}")
        return {"sha": sha, "node_id": f"G_{sha}", "url": url, "html_url": url}

    def commit(self, repo, sha):
        commit = repo.objects.commits[sha]
        person = {"name": commit.author, "email": f"{commit.author}@example.com", "date": timestamp()}
        unsigned = {"verified": False, "reason": "unsigned", **dict.fromkeys(["signature", "payload", "verified_at"])}
        return {
            **self.git_object(repo, "commit", sha),
            "author": person,
            "committer": person,
            "message": commit.message.rstrip("\n"),
            "tree": self.git_object(repo, "tree", commit.tree),
            "parents": [self.git_object(repo, "commit", parent) for parent in commit.parents],
            "verification": unsigned,
        }

    def branch(self, repo, name):
        return {
            "ref": f"refs/heads/{name}",
            "node_id": f"R_{name}",
            "url": self.url(repo, f"/git/refs/heads/{name}"),
            "object": {**self.git_object(repo, "commit", repo.branches[name]), "type": "commit"},
        }

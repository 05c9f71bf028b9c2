"""What the stand-in remembers. Tests act as people by changing it directly."""

import itertools
import secrets
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.standin.git import FILE, Objects, read_folder

COMMENT_ONLY = {"metadata": "read", "contents": "read", "issues": "write"}
WITH_PULL_REQUESTS = {**COMMENT_ONLY, "contents": "write", "pull_requests": "write"}

next_id = itertools.count(1000).__next__


def _pem(key):
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def new_private_key():
    return _pem(rsa.generate_private_key(65537, 2048))


@cache
def _shared_key():
    """One for each process, since making a key takes longer than most tests."""
    return rsa.generate_private_key(65537, 2048)


@dataclass(eq=False)
class App:
    id: int = 42
    slug: str = "inplace-doctor"
    owner: str = "operator"
    permissions: dict = field(default_factory=WITH_PULL_REQUESTS.copy)
    events: list = field(default_factory=lambda: ["issues", "issue_comment"])
    webhook_url: str | None = None
    webhook_secret: str = field(default_factory=lambda: secrets.token_hex(20))
    key: rsa.RSAPrivateKey = field(default_factory=_shared_key)

    @property
    def private_key(self):
        return _pem(self.key)

    @property
    def client_id(self):
        return f"Iv23li{self.id}"

    @property
    def login(self):
        return f"{self.slug}[bot]"


@dataclass(eq=False)
class Installation:
    account: str
    permissions: dict
    id: int = field(default_factory=next_id)
    suspended: bool = False
    removed: bool = False


@dataclass(eq=False)
class Token:
    login: str
    permissions: dict
    repository_ids: set | None = None  # None: all
    installation: Installation | None = None
    expires_at: float = field(default_factory=lambda: time.time() + 3600)


@dataclass(eq=False)
class Comment:
    issue: "Issue" = field(repr=False)
    author: str | None  # None: a deleted account
    body: str
    id: int = field(default_factory=next_id)
    created_at: float = field(default_factory=time.time)
    edits: int = 0
    reactions: list = field(default_factory=list)  # (login, content)


@dataclass(eq=False)
class Pull:
    head: str
    base: str
    draft: bool
    merged: bool = False


@dataclass(eq=False)
class Issue:
    repo: "Repository" = field(repr=False)
    number: int
    title: str
    body: str | None
    author: str | None
    id: int = field(default_factory=next_id)
    created_at: float = field(default_factory=time.time)
    state: str = "open"
    locked: bool = False
    deleted: bool = False
    moved_to: "Issue | None" = None
    pull: Pull | None = None
    labels: list = field(default_factory=list)
    comments: list = field(default_factory=list)

    def comment(self, author, body):
        comment = Comment(self, author, body)
        self.comments.append(comment)
        return comment

    @property
    def bot_comments(self):
        return [comment for comment in self.comments if (comment.author or "").endswith("[bot]")]

    def transfer(self, repo):
        self.moved_to = repo.open_issue(self.title, self.body, self.author)
        self.moved_to.comments, self.comments = self.comments, []
        for comment in self.moved_to.comments:
            comment.issue = self.moved_to
        return self.moved_to


@dataclass(eq=False)
class Repository:
    full_name: str
    installation: Installation | None
    id: int = field(default_factory=next_id)
    default_branch: str = "main"
    private: bool = False
    archived: bool = False
    has_pull_requests: bool = True
    allows_drafts: bool = True
    actions_may_open_pulls: bool = True
    protects_branch_names: bool = False  # a ruleset forbids new branches
    export: object = lambda path, content: content  # what .gitattributes does to the archive
    roles: dict = field(default_factory=dict)  # login: admin, maintain, write, triage or read
    former_names: list = field(default_factory=list)
    branches: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    issues: dict = field(default_factory=dict, repr=False)
    objects: Objects = field(default_factory=Objects, repr=False)
    tarballs: dict = field(default_factory=dict, repr=False)

    @property
    def owner(self):
        return self.full_name.partition("/")[0]

    @property
    def head(self):
        return self.branches.get(self.default_branch)

    @property
    def pulls(self):
        return [issue for issue in list(self.issues.values()) if issue.pull]

    def push(self, files, *, branch=None, tag=None, author="maintainer", message="Change files"):
        """Commits a folder, or {path: text, bytes, (mode, bytes) or None to delete}, and returns the hash."""
        branch = branch or self.default_branch
        parent = self.branches.get(branch) or self.head
        listed = self.objects.flatten(self.objects.commits[parent].tree) if parent else {}
        for path, value in (read_folder(files) if isinstance(files, Path) else files).items():
            mode, content = value if isinstance(value, tuple) else (FILE, value)
            if content is None:
                del listed[path]
            else:
                listed[path] = (mode, self.objects.add_blob(content.encode() if isinstance(content, str) else content))
        sha = self.objects.add_commit(self.objects.add_tree(listed), [parent] if parent else [], message, author)
        self.branches[branch] = sha
        if tag:
            self.tags[tag] = sha
        return sha

    def resolve(self, ref):
        return ref if ref in self.objects.commits else self.branches.get(ref) or self.tags.get(ref)

    def files(self, ref):
        """{path: (mode, content)} at a branch, tag or commit."""
        listed = self.objects.flatten(self.objects.commits[self.resolve(ref)].tree)
        return {path: (mode, self.objects.blobs[sha]) for path, (mode, sha) in listed.items()}

    def open_issue(self, title, body, author="reporter"):
        number = len(self.issues) + 1
        self.issues[number] = Issue(self, number, title, body, author)
        return self.issues[number]

    def open_pull(self, title, body, author, head, base=None, draft=False):
        issue = self.open_issue(title, body, author)
        issue.pull = Pull(head, base or self.default_branch, draft)
        return issue

    def rename(self, full_name):
        self.former_names.append(self.full_name)
        self.full_name = full_name

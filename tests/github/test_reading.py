"""What the command line reads from GitHub."""

import tarfile

import pytest

from bot.github import GitHubError, Gone, IssueReference, Transient, Unauthorized, fetch_issue, parse_reference
from bot.github.archive import download
from tests.github.support import ERROR, FILES, TITLE


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("acme/my.net#12", None),
        ("https://github.com/acme/my.net/issues/12", "github.com"),
        ("https://www.github.com/acme/my.net/issues/12#issuecomment-5", "github.com"),
        ("github.com/acme/my.net/issues/12/", "github.com"),
        ("https://git.example.com:8443/acme/my.net/issues/12?x=1", "git.example.com:8443"),
    ],
)
def test_a_reference(text, host):
    assert parse_reference(text) == IssueReference("acme/my.net", 12, host)


@pytest.mark.parametrize("text", ["log.txt", "a/b", "a/b#x", "a/..#1", "../b#1", "a/b/c#1", "https://github.com/a/b"])
def test_not_a_reference(text):
    assert parse_reference(text) is None


def test_an_issue_with_its_thread_source_and_tags(github, repo, issue):
    issue.comment("ann", "same")
    issue.comment("stale[bot]", "closing")
    tagged = repo.push({"VERSION": "1"}, tag="v1.0")
    with fetch_issue("acme/models#1", None, github.api_url) as fetched:
        assert (fetched.title, fetched.posts) == (TITLE, (("reporter", ERROR), ("ann", "same")))
        assert fetched.repository.tags() == {"v1.0": tagged}
        with fetched.repository.archive(fetched.repository.head()) as path, tarfile.open(path) as archive:
            assert f"acme-models-{tagged[:7]}/VERSION" in archive.getnames()
        link = fetched.repository.permalink(tagged, "a b/(c).ipynb", 3, 9)
    assert link == f"{github.url}/acme/models/blob/{tagged}/a%20b/%28c%29.ipynb?plain=1#L3-L9"
    assert {exchange.method for exchange in github.traffic} == {"GET"}


def test_a_transfer_and_a_rename_are_followed(github, repo, issue):
    issue.transfer(github.add_repository("acme/other", FILES))
    repo.rename("acme/nets")
    with fetch_issue(f"{github.url}/acme/models/issues/1", None, github.api_url) as fetched:
        assert fetched.repository.full_name == "acme/other"


def test_a_private_issue_needs_the_token(github, repo, issue):
    repo.private = True
    with pytest.raises(Gone, match="GITHUB_TOKEN is not set"):
        fetch_issue("acme/models#1", None, github.api_url)
    for token in ("wrong", "pasted\nwith a break"):
        with pytest.raises(Unauthorized):
            fetch_issue("acme/models#1", token, github.api_url)
    with fetch_issue("acme/models#1", github.user_token("maintainer") + "\n", github.api_url) as fetched:
        assert fetched.title == TITLE


def test_a_url_on_another_server_is_refused_before_any_request(github):
    with pytest.raises(GitHubError, match="GITHUB_API_URL"):
        fetch_issue("https://git.example.com/acme/models/issues/1", "token", github.api_url)
    assert not github.traffic


@pytest.mark.parametrize("fault", ["cut_short", "fail"])
def test_a_broken_reply_is_transient(github, issue, fault):
    getattr(github, fault)("GET", "/issues/1$")
    with pytest.raises(Transient):
        fetch_issue("acme/models#1", None, github.api_url)


def test_an_https_api_cannot_send_the_download_to_plain_http(github):
    with pytest.raises(GitHubError, match="not HTTPS"), download(f"{github.url}/codeload/x", 100, allow_http=False):
        pass
    assert not github.traffic

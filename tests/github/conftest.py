import pytest

from tests.github.support import ERROR, FILES, TITLE, Bot
from tests.standin import StandIn


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with StandIn() as standin:
        yield standin
    assert standin.violations() == []


@pytest.fixture
def repo(github):
    return github.add_repository("acme/models", FILES)


@pytest.fixture
def issue(repo):
    return repo.open_issue(TITLE, ERROR)


@pytest.fixture
def bot(github):
    return Bot(github)

from tests.github.conftest import github, issue, repo  # noqa: F401

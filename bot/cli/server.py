"""The commands that run and look after the GitHub App. Each imports what it needs only when it runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def _plain(text: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(text))


@contextmanager
def _refusing(needs_posix: bool = True) -> Iterator[None]:
    from bot.app.settings import SettingsError

    try:
        if needs_posix and sys.platform == "win32":
            raise SettingsError(["The App needs Linux or macOS. On Windows, use WSL or the Dockerfile."])
        yield
    except SettingsError as error:
        for problem in error.problems:
            typer.echo(f"error: {_plain(problem)}", err=True)
        raise typer.Exit(2) from None


def serve(
    with_worker: Annotated[
        bool, typer.Option("--worker/--no-worker", help="Also run jobs, or leave them to `worker` processes.")
    ] = True,
) -> None:
    """Run the GitHub App: take webhooks and answer issues. Settings come from the environment or .env."""
    from bot.app.settings import load_settings

    with _refusing():
        settings = load_settings(app=with_worker, webhook=True)
        from bot.app.serving.server import run

        run(settings, port=settings.port, webhooks=True, jobs=with_worker)


def worker(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve /healthz and /metrics on this port.")
    ] = None,
) -> None:
    """Run the App's jobs without taking webhooks. Any number of workers can share one Postgres."""
    from bot.app.settings import load_settings

    with _refusing():
        settings = load_settings(app=True)
        from bot.app.serving.server import run

        run(settings, port=port, webhooks=False, jobs=True)


def setup(
    url: Annotated[
        str | None,
        typer.Option(help="The address at which GitHub will reach `serve`. Default: PUBLIC_URL, else it asks."),
    ] = None,
    org: Annotated[str | None, typer.Option(help="Register under this organisation, not your account.")] = None,
    pull_requests: Annotated[
        bool, typer.Option("--pull-requests/--comment-only", help="Ask for write access to code, to open PRs.")
    ] = False,
    github_url: Annotated[
        str | None, typer.Option(help="The address of your GitHub Enterprise. Default: from GITHUB_API_URL.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The App's name, which must be unique on GitHub.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Let other accounts install the App.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The setup page's port; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the setup page in a browser.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Go on although .env holds credentials.")] = False,
) -> None:
    """Register a GitHub App in the browser, and write its credentials to .env."""

    def show_page(address: str) -> None:
        import threading
        import webbrowser

        typer.echo(f"Open this page to register the App:\n\n  {address}\n")
        if browser:  # in a thread, since some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    with _refusing(needs_posix=False):
        from bot.app.serving.manifest import api_url_of, web_url_of
        from bot.app.serving.setup import Plan, register_app
        from bot.app.settings import ENV_FILE, SettingsError, load_settings

        settings = load_settings()
        url = url or settings.public_url
        if not url and not sys.stdin.isatty():
            raise SettingsError(["Pass --url, the address at which GitHub will reach `serve`."])
        url = url or str(typer.prompt("At which address will GitHub reach `serve` (https://...)"))
        web_url = web_url_of(github_url.rstrip("/") if github_url else settings.github_api_url)
        plan = Plan(
            public_url=url.strip().rstrip("/").removesuffix("/webhook"),
            web_url=web_url,
            api_url=api_url_of(web_url) if github_url else settings.github_api_url,
            env_file=ENV_FILE,
            organization=org,
            name=name,
            pull_requests=pull_requests,
            public=public,
            replace=force,
        )
        app = register_app(plan, port, show_page)
    typer.echo(f"App {_plain(app.app_id)} is registered, and its credentials are in {ENV_FILE} (mode 600).")
    if not app.webhook_secret:
        typer.echo("GitHub made no webhook secret. Set one in the App's settings, and as WEBHOOK_SECRET in .env.")
    typer.echo(f"Next: run `inplace-doctor serve`, and install the App at {_plain(app.html_url)}/installations/new")


def check(
    config: Annotated[
        Path | None,
        typer.Argument(help="Validate only this .github/inplace-doctor.yml, or that of this checkout."),
    ] = None,
) -> None:
    """Check the App's key, permissions and database, and a repository's config file. Exits 1 on a problem."""
    from bot.app.serving.checks import check_config, check_everything

    failed = False
    for result in [check_config(config)] if config else check_everything():
        status = typer.style(f"{result.status:<7}", fg=_COLOURS[result.status])
        line = f"{status} {result.subject}: {_plain(result.message)}"
        typer.echo(line, color=False if os.environ.get("NO_COLOR") else None)
        failed |= result.status == "problem"
    if failed:
        raise typer.Exit(1)


def receive(
    payload: Annotated[Path | None, typer.Argument(envvar="GITHUB_EVENT_PATH", help="The event's JSON file.")] = None,
    event: Annotated[str | None, typer.Option(envvar="GITHUB_EVENT_NAME", help="The name of the event.")] = None,
) -> None:
    """Handle one event with GITHUB_TOKEN, as the GitHub Action does. Needs no server and no database."""
    with _refusing():
        from bot.app.answering.sandbox import SandboxUnavailable
        from bot.app.checking import Checked
        from bot.app.serving.receive import receive as handle_event
        from bot.github import GitHubError

        try:
            outcome = handle_event(event, payload, os.environ)
        except (GitHubError, SandboxUnavailable) as error:
            typer.echo(f"error: {_plain(error)}. Nothing is lost: run this job again.", err=True)
            raise typer.Exit(1) from None
    if isinstance(outcome, Checked):
        typer.echo(outcome.annotations.encode(), nl=False)
        raise typer.Exit(outcome.exit_status)
    summary = _plain(": ".join(filter(None, (outcome.status, outcome.verdict, outcome.reason))))
    if outcome.status == "forbidden":
        typer.echo(f"error: {summary}. Give the workflow `issues: write` and `contents: read` permissions.", err=True)
        raise typer.Exit(1)
    typer.echo(summary)


def jobs(
    retry: Annotated[
        list[str] | None, typer.Option(metavar="DELIVERY", help="Queue this parked job again. May be repeated.")
    ] = None,
    retry_all: Annotated[bool, typer.Option("--retry-all", help="Queue every parked job again.")] = False,
    done: Annotated[bool, typer.Option("--done", help="Also list finished runs.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="List at most this many, newest first.")] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per job.")] = False,
) -> None:
    """List the App's unfinished and parked jobs, or retry parked ones."""
    with _refusing():
        from bot.app.jobs import admin

        with admin.open_store() as store:
            if retry or retry_all:
                lines = admin.retry_parked(store, None if retry_all else retry)
            else:
                lines = admin.list_jobs(store, with_done=done, limit=limit, as_json=as_json)
            for line in lines:
                typer.echo(_plain(line))

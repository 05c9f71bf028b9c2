"""The operator's settings, from the environment or from `.env`."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from bot.github import DEFAULT_API_URL, AppCredentials

ENV_FILE = Path(".env")
_RUN_SETUP = "`inplace-doctor setup` registers an App and writes it to .env"

_Number = TypeVar("_Number", int, float)


class SettingsError(Exception):
    """Every problem at once, so that the operator mends them in one go."""

    def __init__(self, problems: Collection[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = tuple(problems)


@dataclass(frozen=True)
class Settings:
    app_id: str
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    database_url: str = field(repr=False)
    github_api_url: str
    public_url: str | None
    host: str
    port: int
    data_dir: Path
    log_level: str
    web_processes: int
    job_concurrency: int
    job_attempts: int
    retry_seconds: float
    analysis_seconds: float
    analysis_memory_mb: int
    replay: bool
    worker_timeout_seconds: float
    drain_seconds: float
    sweep_seconds: float
    keep_days: float

    @property
    def credentials(self) -> AppCredentials:
        return AppCredentials(self.app_id, self.private_key, self.github_api_url)

    @property
    def tracer_url(self) -> str | None:
        return f"{self.public_url}/trace.py" if self.public_url else None


def read_environment(env_file: Path = ENV_FILE) -> dict[str, str]:
    """The process's environment laid over `.env`. An empty value counts as unset."""
    from dotenv import dotenv_values

    try:
        # Without interpolation, a "$" in a secret stays what it is.
        stored = dotenv_values(env_file, interpolate=False, encoding="utf-8-sig") if env_file.is_file() else {}
    except (OSError, UnicodeDecodeError) as error:
        raise SettingsError([f"{env_file} cannot be read: {_reason(error)}."]) from None
    return {name: value for source in (stored, os.environ) for name, value in source.items() if value}


def load_settings(*, app: bool = False, webhook: bool = False, values: Mapping[str, str] | None = None) -> Settings:
    """Validate the settings. The `app`'s key and the `webhook`'s secret are demanded, and read, only if asked for."""
    read = _Reader(read_environment() if values is None else values)
    data_dir = Path(read.values.get("DATA_DIR", "data")).expanduser().absolute()
    settings = Settings(
        app_id=read.required("APP_ID", "the App ID on the App's settings page") if app else "",
        private_key=read.private_key() if app else "",
        webhook_secret=read.required("WEBHOOK_SECRET", "the App's webhook secret") if webhook else "",
        database_url=read.database_url(data_dir),
        github_api_url=read.url("GITHUB_API_URL") or DEFAULT_API_URL,
        public_url=read.url("PUBLIC_URL"),
        host=read.values.get("HOST", "127.0.0.1"),
        port=read.number("PORT", 3000, least=0, most=65535),
        data_dir=data_dir,
        log_level=read.choice("LOG_LEVEL", "info", ("debug", "info", "warning", "error")).upper(),
        web_processes=read.number("WEB_PROCESSES", 2, least=1, most=64),
        job_concurrency=read.number("JOB_CONCURRENCY", 4, least=1, most=256),
        job_attempts=read.number("JOB_ATTEMPTS", 10, least=1, most=100),
        retry_seconds=read.number("RETRY_SECONDS", 5.0, least=0.01),
        analysis_seconds=read.number("ANALYSIS_SECONDS", 60.0, least=0.01),
        analysis_memory_mb=read.number("ANALYSIS_MEMORY_MB", 2048, least=64),
        replay=read.choice("REPLAY", "on", ("on", "off")) == "on",
        worker_timeout_seconds=read.number("WORKER_TIMEOUT_SECONDS", 30.0, least=1),
        drain_seconds=read.number("DRAIN_SECONDS", 80.0, least=0),
        sweep_seconds=read.number("SWEEP_SECONDS", 120.0, least=0),
        keep_days=read.number("KEEP_DAYS", 7.0, least=0),
    )
    if read.problems:
        raise SettingsError(read.problems)
    return settings


def is_base_url(text: str) -> bool:
    """An http(s) address that a path can be appended to and that is fit to print in a comment."""
    try:
        parts = urlsplit(text)
        parts.port  # noqa: B018 - raises on a port that is no number
    except ValueError:
        return False
    plain = text.isprintable() and not any(character in text for character in " ?#@<>`'\"")
    return plain and parts.scheme in ("http", "https") and bool(parts.hostname)


def _reason(error: Exception) -> str:
    return (error.strerror or str(error)) if isinstance(error, OSError) else "it is not UTF-8 text"


class _Reader:
    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self.problems: list[str] = []

    def required(self, name: str, what: str) -> str:
        if not self.values.get(name, "").strip():
            self.problems.append(f"{name} is not set. It is {what}; {_RUN_SETUP}.")
        return self.values.get(name, "").strip()

    def number(self, name: str, default: _Number, *, least: float, most: float = 1e7) -> _Number:
        kind = type(default)
        try:
            value = kind(self.values.get(name, default))
            if math.isfinite(value) and least <= value <= most:
                return value
        except (ValueError, OverflowError):
            pass
        what = "a whole number" if kind is int else "a number"
        self.problems.append(f"{name} must be {what} from {least:g} to {most:.0f}, not {self.values[name]!r}.")
        return default

    def choice(self, name: str, default: str, choices: tuple[str, ...]) -> str:
        value = self.values.get(name, default).lower()
        if value not in choices:
            self.problems.append(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        return value

    def url(self, name: str) -> str | None:
        url = self.values.get(name, "").strip().rstrip("/")
        if url and not is_base_url(url):
            self.problems.append(f"{name} must be an http:// or https:// address without a password or a query.")
        return url or None

    def database_url(self, data_dir: Path) -> str:
        url = self.values.get("DATABASE_URL", f"sqlite:///{data_dir / 'jobs.sqlite'}")
        scheme, _, rest = url.partition("://")
        if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
            return f"postgresql+psycopg://{rest}"
        if scheme != "sqlite" or not rest.startswith("/") or rest in ("/", "/:memory:"):
            self.problems.append("DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")
        return url

    def private_key(self) -> str:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        if "PRIVATE_KEY" in self.values:
            # Hosting dashboards often take one line only, with the line breaks spelled out.
            name, pem = "PRIVATE_KEY", self.values["PRIVATE_KEY"].replace("\\n", "\n")
        elif "PRIVATE_KEY_PATH" in self.values:
            name, path = "PRIVATE_KEY_PATH", self.values["PRIVATE_KEY_PATH"]
            try:
                pem = Path(path).expanduser().read_text(encoding="utf-8")
            except (OSError, UnicodeDecodeError) as error:
                shown = "a key, not a path (use PRIVATE_KEY)" if "PRIVATE KEY" in path else path
                self.problems.append(f"PRIVATE_KEY_PATH names {shown}, which cannot be read: {_reason(error)}.")
                return ""
        else:
            self.problems.append(f"Neither PRIVATE_KEY nor PRIVATE_KEY_PATH is set. It is the App's key; {_RUN_SETUP}.")
            return ""
        try:
            if isinstance(load_pem_private_key(pem.encode(errors="replace"), password=None), RSAPrivateKey):
                return pem
        except (ValueError, TypeError, UnsupportedAlgorithm):
            pass
        self.problems.append(
            f"{name} does not hold an unencrypted RSA key in PEM form. "
            "Generate one under 'Private keys' on the App's settings page."
        )
        return ""

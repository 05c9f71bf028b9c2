"""The operator's settings, from the environment or from `.env`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from bot.github import DEFAULT_API_URL, AppCredentials

ENV_FILE = Path(".env")
_RUN_SETUP = "`inplace-doctor setup` registers an App and writes it to .env"

_JOB_SETTINGS = ("GITHUB_API_URL", "LOG_LEVEL", "RETRY_SECONDS", "ANALYSIS_SECONDS", "ANALYSIS_MEMORY_MB", "REPLAY")


class SettingsError(Exception):
    """Every problem at once, so that the operator mends them in one go."""

    def __init__(self, problems: Collection[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = tuple(problems)


def _number(default: float, *, least: float, most: float = 1e7) -> Any:
    what = "a whole number" if isinstance(default, int) else "a number"
    return Field(default, ge=least, le=most, allow_inf_nan=False, description=f"{what} from {least:g} to {most:.0f}")


def _filled(what: str) -> AfterValidator:
    def check(value: str, info: ValidationInfo) -> str:
        if not value.strip():
            raise ValueError(f"{str(info.field_name).upper()} is not set. It is {what}; {_RUN_SETUP}.")
        return value.strip()

    return AfterValidator(check)


class Settings(BaseSettings):
    """A description completes "NAME must be ...". A validator's `ValueError` is a whole message, without secrets."""

    model_config = SettingsConfigDict(
        alias_generator=str.upper, case_sensitive=True, extra="ignore", frozen=True, validate_default=False
    )

    app_id: Annotated[str, _filled("the App ID on the App's settings page")] = ""
    private_key_path: str = Field("", repr=False)
    private_key: str = Field("", repr=False)
    webhook_secret: Annotated[str, _filled("the App's webhook secret")] = Field("", repr=False)
    data_dir: Path = Field(Path("data"), validate_default=True)
    database_url: str = Field("", repr=False, validate_default=True)
    github_api_url: str = DEFAULT_API_URL
    public_url: str | None = None
    host: str = "127.0.0.1"
    port: int = _number(3000, least=0, most=65535)
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], BeforeValidator(str.upper)] = Field(
        "INFO", description="one of debug, info, warning, error"
    )
    web_processes: int = _number(2, least=1, most=64)
    job_concurrency: int = _number(4, least=1, most=256)
    job_attempts: int = _number(10, least=1, most=100)
    retry_seconds: float = _number(5.0, least=0.01)
    analysis_seconds: float = _number(60.0, least=0.01)
    analysis_memory_mb: int = _number(2048, least=64)
    replay: bool = Field(True, description="one of on, off")
    worker_timeout_seconds: float = _number(30.0, least=1)
    drain_seconds: float = _number(80.0, least=0)
    sweep_seconds: float = _number(120.0, least=0)
    keep_days: float = _number(7.0, least=0)

    @property
    def credentials(self) -> AppCredentials:
        return AppCredentials(self.app_id, self.private_key, self.github_api_url)

    @property
    def tracer_url(self) -> str | None:
        return f"{self.public_url}/trace.py" if self.public_url else None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The library's reader of `.env` expands a "$" in a secret, and the Action reads only part of its environment.
        return (init_settings,)

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("github_api_url", "public_url")
    @classmethod
    def _base_url(cls, text: str, info: ValidationInfo) -> str | None:
        name, url = str(info.field_name), text.strip().rstrip("/")
        if url and not is_base_url(url):
            raise ValueError(f"{name.upper()} must be an http:// or https:// address without a password or a query.")
        return url or cls.model_fields[name].default

    @field_validator("database_url")
    @classmethod
    def _database_url(cls, url: str, info: ValidationInfo) -> str:
        url = url or f"sqlite:///{info.data['data_dir'] / 'jobs.sqlite'}"
        scheme, _, rest = url.partition("://")
        if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
            return f"postgresql+psycopg://{rest}"
        if scheme != "sqlite" or not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise ValueError("DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")
        return url

    @field_validator("private_key")
    @classmethod
    def _private_key(cls, text: str, info: ValidationInfo) -> str:
        if text:
            # Hosting dashboards often take one line only, with the line breaks spelled out.
            return _rsa_key("PRIVATE_KEY", text.replace("\\n", "\n"))
        if not (path := info.data["private_key_path"]):
            raise ValueError(f"Neither PRIVATE_KEY nor PRIVATE_KEY_PATH is set. It is the App's key; {_RUN_SETUP}.")
        try:
            pem = Path(path).expanduser().read_text(encoding="utf-8")
        except (OSError, UnicodeDecodeError) as error:
            shown = "a key, not a path (use PRIVATE_KEY)" if "PRIVATE KEY" in path else path
            raise ValueError(f"PRIVATE_KEY_PATH names {shown}, which cannot be read: {_reason(error)}.") from None
        return _rsa_key("PRIVATE_KEY_PATH", pem)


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
    values = read_environment() if values is None else values
    names = {name.upper() for name in Settings.model_fields}
    given: dict[str, Any] = {name: value for name, value in values.items() if name in names}
    for name, is_demanded in {"APP_ID": app, "PRIVATE_KEY": app, "WEBHOOK_SECRET": webhook}.items():
        if is_demanded:
            given.setdefault(name, "")  # unlike a default, this is validated
        else:
            given.pop(name, None)
    try:
        return Settings(**given)
    except ValidationError as error:
        raise SettingsError([_problem(each, given) for each in error.errors()]) from None


def load_job_settings(environment: Mapping[str, str]) -> Settings:
    """For a run with no server. A workflow or a shell may use the other names itself, as for a test database."""
    return load_settings(values={name: environment[name] for name in _JOB_SETTINGS if environment.get(name)})


def _problem(error: Mapping[str, Any], given: Mapping[str, str]) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    name = error["loc"][0]
    if expected := Settings.model_fields[name.lower()].description:
        return f"{name} must be {expected}, not {given[name]!r}."
    return f"{name}: {error['msg']}."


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


def _rsa_key(name: str, pem: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        if isinstance(load_pem_private_key(pem.encode(errors="replace"), password=None), RSAPrivateKey):
            return pem
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise ValueError(
        f"{name} does not hold an unencrypted RSA key in PEM form. "
        "Generate one under 'Private keys' on the App's settings page."
    )

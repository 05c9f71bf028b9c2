import os
import stat

import pytest
from dotenv import dotenv_values
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.app.serving.envfile import write_env
from bot.app.settings import SettingsError, load_settings, read_environment
from tests.standin.state import App


def problems_of(values, **needs):
    with pytest.raises(SettingsError) as raised:
        load_settings(values=values, **needs)
    return str(raised.value)


def test_the_environment_overrides_the_file_and_empty_values_are_unset(tmp_path, monkeypatch):
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfPORT=1\r\nHOST=file\r\nWEBHOOK_SECRET=a${HOME}b\r\n")
    monkeypatch.setattr(os, "environ", {"PORT": "2", "HOST": ""})
    loaded = load_settings(webhook=True, values=read_environment(tmp_path / ".env"))
    assert (loaded.port, loaded.host, loaded.webhook_secret) == (2, "file", "a${HOME}b")


def test_a_key_comes_as_text_as_one_line_or_from_a_file(tmp_path):
    key = App().private_key
    (tmp_path / "key.pem").write_text(key)
    one_line = key.replace("\n", "\\n")
    for source in ({"PRIVATE_KEY": key}, {"PRIVATE_KEY": one_line}, {"PRIVATE_KEY_PATH": f"{tmp_path}/key.pem"}):
        loaded = load_settings(app=True, values={"APP_ID": "1", **source})
        assert loaded.private_key == key
        assert "BEGIN" not in repr(loaded)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "http"),
        ("PORT", "70000"),
        ("JOB_CONCURRENCY", "0"),
        ("ANALYSIS_SECONDS", "nan"),
        ("LOG_LEVEL", "loud"),
        ("REPLAY", "maybe"),
        ("GITHUB_API_URL", "github.example.com"),
        ("PUBLIC_URL", "https://user:hunter2@example.com"),
        ("DATABASE_URL", "mysql://user:hunter2@host/name"),
        ("DATABASE_URL", "sqlite:///:memory:"),
        ("PRIVATE_KEY", "-----BEGIN RSA PRIVATE KEY-----hunter2"),
        ("PRIVATE_KEY_PATH", "no/such/key.pem"),
        ("PRIVATE_KEY_PATH", "-----BEGIN RSA PRIVATE KEY-----hunter2"),
    ],
)
def test_a_bad_value_is_named_and_no_secret_is_echoed(name, value):
    problems = problems_of({"APP_ID": "1", name: value}, app=name.startswith("PRIVATE"))
    assert problems.startswith(name) and "hunter2" not in problems


def test_every_problem_is_told_at_once_with_what_is_allowed():
    values = {"APP_ID": " ", "PORT": "1.5", "LOG_LEVEL": "loud", "REPLAY": "maybe", "KEEP_DAYS": "inf"}
    app_id, key, secret, *others = problems_of(values, app=True, webhook=True).splitlines()
    assert app_id.startswith("APP_ID is not set") and secret.startswith("WEBHOOK_SECRET is not set")
    assert key.startswith("Neither PRIVATE_KEY nor PRIVATE_KEY_PATH is set")
    assert others == [
        "PORT must be a whole number from 0 to 65535, not '1.5'.",
        "LOG_LEVEL must be one of debug, info, warning, error, not 'loud'.",
        "REPLAY must be one of on, off, not 'maybe'.",
        "KEEP_DAYS must be a number from 0 to 10000000, not 'inf'.",
    ]


def test_only_the_given_values_and_the_demanded_secrets_are_read(monkeypatch):
    monkeypatch.setenv("PORT", "1")
    loaded = load_settings(values={"PRIVATE_KEY": "none", "WEBHOOK_SECRET": "s", "REPLAY": "OFF", "_env_file": "x"})
    assert (loaded.port, loaded.private_key, loaded.webhook_secret, loaded.replay) == (3000, "", "", False)


def test_bytes_that_are_no_utf_8_are_kept_in_a_secret_and_a_path():
    odd = os.fsdecode(b"caf\xe9")
    loaded = load_settings(webhook=True, values={"WEBHOOK_SECRET": odd, "DATA_DIR": odd})
    assert loaded.webhook_secret == loaded.data_dir.name == odd


def test_writing_the_file_keeps_other_lines_and_old_values(tmp_path):
    path = tmp_path / ".env"
    path.write_text('# mine\nPORT=8000\nPRIVATE_KEY="first\nsecond"\nPRIVATE_KEY_PATH=old.pem')
    write_env(path, {"PRIVATE_KEY": "new"}, unset=["PRIVATE_KEY_PATH"])
    assert dotenv_values(path) == {"PORT": "8000", "PRIVATE_KEY": "new"}
    assert all(text in path.read_text() for text in ("# mine", "first", "second", "old.pem"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("an #$'\"\\=é{}", min_size=1))
def test_a_written_value_reads_back(tmp_path_factory, value):
    path = tmp_path_factory.mktemp("env") / ".env"
    write_env(path, {"WEBHOOK_SECRET": value, "APP_ID": "it's"})
    assert dotenv_values(path, interpolate=False) == {"WEBHOOK_SECRET": value, "APP_ID": "it's"}

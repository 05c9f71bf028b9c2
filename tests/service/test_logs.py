import json
import logging

import pytest

from bot.app.logs import JsonFormatter, about_delivery


def line_for(message, **fields):
    text = JsonFormatter().format(logging.makeLogRecord({"msg": message, "levelname": "INFO", **fields}))
    assert text.isprintable()
    return json.loads(text)


@pytest.mark.parametrize(
    "text",
    [
        "token ghs_1234_hunter2.hunter2-hunter2 was refused",
        "Bearer eyJhbGciOi.hunter2.hunter2",
        "GET https://codeload.example/a/b/tar.gz/main?token=hunter2 failed",
        "url: /a/b/legacy.tar.gz?x=1&token=hunter2",
        "postgresql://doctor:hun@hunter2@db/doctor",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_are_cut_from_messages_and_fields(text):
    assert "hunter2" not in str(line_for(text, reason=text))


def test_a_line_carries_the_delivery_and_stays_one_line():
    with about_delivery("d-1"):
        assert line_for("a\n\x1b[2Jb", run=2).items() >= {"delivery": "d-1", "run": 2}.items()
    assert "delivery" not in line_for("later")


def test_an_exception_shows_its_place_but_not_its_message():
    try:
        int("a line of somebody's source")
    except ValueError as error:
        line = line_for("failed", exc_info=(ValueError, error, error.__traceback__))
    assert line["error"].startswith("ValueError at test_logs.py:") and "somebody" not in str(line)

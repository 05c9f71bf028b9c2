"""An issue's labels. There is no call here that replaces them all."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from bot.github.api import Api
from bot.github.errors import NotFound


class Labels:
    def __init__(self, api: Api, repository_path: str) -> None:
        self._api = api
        self._path = f"{repository_path}/issues"

    def add(self, number: int, labels: Sequence[str]) -> None:
        self._api.publish("POST", f"{self._path}/{number}/labels", {"labels": list(labels)})

    def remove(self, number: int, label: str) -> None:
        with suppress(NotFound):  # someone else was first
            self._api.publish("DELETE", f"{self._path}/{number}/labels/{quote(label, safe='')}")

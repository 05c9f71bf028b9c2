"""Holds one request and its reply to GitHub's OpenAPI description."""

import json
import re
from functools import cache

from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

from tests.standin.fetch_openapi import TRIMMED

# GitHub gives these on any endpoint (credentials, permissions, renames), so the description seldom lists them.
_UNIVERSAL = {301, 307, 401, 403, 404}
_ERROR = {"$ref": "#/components/schemas/basic-error"}

# Replies that differ only in IDs, hashes and ports are checked once, or checking would take longer than the tests.
_VARYING = re.compile(r"[0-9a-f]{40}|\d+")
_passed = set()


@cache
def _description():
    if not TRIMMED.exists():
        raise FileNotFoundError(f"{TRIMMED} is missing: run `python tests/standin/fetch_openapi.py`")
    return json.loads(TRIMMED.read_text())


def violations(exchange):
    if not exchange.in_api or (exchange.injected and exchange.template is None):
        return []
    operation = _description()["paths"].get(exchange.template, {}).get(exchange.method.lower())
    problems = (
        ["no such endpoint"] if operation is None else [*_request(operation, exchange), *_reply(operation, exchange)]
    )
    return [f"{exchange.method} {exchange.path}: {problem}" for problem in problems]


def _request(operation, exchange):
    parameters = {
        each["name"]: each for each in map(_resolve, operation.get("parameters", [])) if each["in"] == "query"
    }
    for name, text in exchange.query.items():
        if name not in parameters:
            yield f"unknown parameter {name}"
            continue
        schema = parameters[name]["schema"]
        yield from _check(name, schema, int(text) if schema.get("type") == "integer" and text.isdigit() else text)
    body = operation.get("requestBody")
    if exchange.json is None:
        if body and body.get("required"):
            yield "the request has no body"
    elif body:
        schema = body["content"]["application/json"]["schema"]
        yield from _check("request", schema, exchange.json)
        if "properties" in schema:
            yield from (f"unknown field {name}" for name in exchange.json if name not in schema["properties"])
    elif exchange.json:
        yield "the request may have no body"


def _reply(operation, exchange):
    if exchange.injected:
        return
    status, body = exchange.reply.status, exchange.reply.body
    if str(status) in operation["responses"]:
        content = _resolve(operation["responses"][str(status)]).get("content")
        if content:
            key = (exchange.method, exchange.template, status, _VARYING.sub("0", json.dumps(body)))
            problems = [] if key in _passed else list(_check("reply", content["application/json"]["schema"], body))
            if not problems:
                _passed.add(key)
            yield from problems
    elif status in _UNIVERSAL:
        yield from _check("reply", _ERROR, body)
    else:
        yield f"undocumented status {status}"


def _resolve(node):
    if "$ref" not in node:
        return node
    _, _, section, name = node["$ref"].split("/")
    return _description()["components"][section][name]


def _check(what, schema, value):
    # The references point into "components", so it goes beside the schema.
    validator = Draft4Validator({"allOf": [schema], "components": _description()["components"]})
    if error := best_match(validator.iter_errors(value)):
        yield f"{what} at {error.json_path}: {error.message[:300]}"

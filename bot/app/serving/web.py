"""The HTTP routes. A webhook is checked, stored and only then acknowledged; workers do the rest."""

from __future__ import annotations

import hashlib
import hmac
import json
import logging
import re
import time
from collections.abc import Collection
from importlib import resources
from pathlib import Path

import sqlalchemy as sa
from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from bot.app.answering.events import job_for
from bot.app.jobs.database import DatabaseUnavailable
from bot.app.jobs.health import check_health
from bot.app.jobs.metrics import CONTENT_TYPE, Metrics
from bot.app.jobs.workflows import JobStore, Ticket
from bot.app.logs import about_delivery

MAX_PAYLOAD_BYTES = 25 * 1024 * 1024  # GitHub sends nothing larger
_DELIVERY_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")

log = logging.getLogger("bot.app.web")


class _Refusal(Exception):
    def __init__(self, status: int, result: str, reason: str) -> None:
        self.status, self.result, self.reason = status, result, reason


def is_signed(secret: str, body: bytes, header: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(errors="surrogateescape"), body, hashlib.sha256).hexdigest()
    # As bytes, because compare_digest raises on a str that is not ASCII.
    return hmac.compare_digest(expected.encode(), header.encode(errors="replace"))


def create_app(
    engine: sa.Engine, metrics: Metrics, webhook_secret: str | None, download_folders: Collection[Path] = ()
) -> Flask:
    """Without a secret, as on a worker, there is no `/webhook`."""
    app = Flask(__name__, static_folder=None)
    # One more than the limit: Werkzeug cuts a chunked body off at this length without saying so.
    app.config["MAX_CONTENT_LENGTH"] = MAX_PAYLOAD_BYTES + 1
    store = JobStore(engine)

    if webhook_secret:

        @app.post("/webhook")
        def webhook() -> tuple[Response, int]:
            delivery = request.headers.get("X-GitHub-Delivery", "")
            delivery = delivery if _DELIVERY_ID.fullmatch(delivery) else ""
            with metrics.acknowledgement.time(), about_delivery(delivery):
                try:
                    result = _accept(store, delivery, _signed_body(webhook_secret))
                except _Refusal as refusal:
                    metrics.webhooks.labels(refusal.result).inc()
                    log.warning("webhook refused", extra={"status": refusal.status, "reason": refusal.reason})
                    return jsonify(error=refusal.reason), refusal.status
                metrics.webhooks.labels(result).inc()
                return jsonify(status=result), 202 if result == "queued" else 200

    @app.get("/healthz")
    def health() -> tuple[Response, int]:
        found = check_health(engine, download_folders)
        if found.problem:
            log.error(found.problem, extra={"reason": found.outage, "free_bytes": found.free_bytes})
            return jsonify(status=found.problem), 503
        return jsonify(status="ok", workers=found.workers), 200

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(metrics.render(store, check_health(engine, download_folders)), content_type=CONTENT_TYPE)

    @app.get("/trace.py")
    def tracer() -> Response:
        agent = resources.files("bot").joinpath("trace", "agent.py").read_bytes()
        return Response(agent, content_type="text/plain; charset=utf-8", headers={"X-Content-Type-Options": "nosniff"})

    @app.errorhandler(HTTPException)
    def as_json(error: HTTPException) -> tuple[Response, int]:
        hint = "; webhooks go to /webhook" if request.method == "POST" and error.code == 404 else ""
        return jsonify(error=error.name + hint), error.code or 500

    return app


def _signed_body(secret: str) -> bytes:
    signature = request.headers.get("X-Hub-Signature-256")
    try:
        body = request.get_data()
    except RequestEntityTooLarge:
        body = None
    if body is None or len(body) > MAX_PAYLOAD_BYTES:
        raise _Refusal(413, "too-large", f"the payload is larger than {MAX_PAYLOAD_BYTES >> 20} MiB")
    if signature is None:
        raise _Refusal(401, "bad-signature", "X-Hub-Signature-256 is missing; give the App a webhook secret")
    if not is_signed(secret, body, signature):
        raise _Refusal(401, "bad-signature", "the signature does not match WEBHOOK_SECRET")
    return body


def _accept(store: JobStore, delivery: str, body: bytes) -> str:
    event = request.headers.get("X-GitHub-Event")
    if not event:
        raise _Refusal(400, "malformed", "X-GitHub-Event is missing")
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise _Refusal(400, "malformed", "the payload is not a JSON object; set the content type to application/json")
    job = job_for(event, payload)
    if job is None:
        log.debug("webhook ignored", extra={"event": event})
        return "ignored"
    if job.installation_id is None:
        raise _Refusal(400, "malformed", "the payload names no installation; it must come from the App's own webhook")
    try:
        partition = store.partition_for(job)
        ticket = Ticket(delivery or hashlib.sha256(body).hexdigest(), partition, job.to_dict(), time.time())
        result = "queued" if store.add(ticket) else "duplicate"
    except DatabaseUnavailable as outage:
        log.error("database unavailable", extra={"reason": outage})
        raise _Refusal(503, "database-down", "the job could not be stored; redeliver it later") from None
    log.info(f"webhook {result}", extra={"event": event, "issue": job.partition_key})
    return result

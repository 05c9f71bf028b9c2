"""Measures the App's latencies on loopback, and exits 1 if one misses its target.

    python benchmarks/latency.py [REPOSITORY_FOLDER REPORT_FILE]

1. Webhook to comment, one report at a time, on a warm server with the replay on.
2. The same while another installation floods the App with reports whose downloads are slow.
3. Acknowledgement at 100 deliveries a second while jobs run, beside a bare Flask route under the same gunicorn.
"""

import argparse
import http.client
import math
import multiprocessing
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, request

sys.path.insert(0, str(Path(__file__).parents[1]))

from bot.app.serving import wsgi_server
from bot.app.serving.listener import listen
from bot.app.settings import load_settings
from tests.service.postgres import Postgres, find_programs
from tests.service.processes import ROOT, Instance, wait_until
from tests.standin import StandIn

ACKNOWLEDGEMENT_TARGET_MS, COMMENT_TARGET_SECONDS = 50, 3
FLOOD_TARGET_RATIO = 2
RATE = 100


def start_bare_route():
    app = Flask(__name__)
    app.post("/webhook")(lambda: (str(len(request.get_data())), 202))
    listener = listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return wsgi_server.start_web(app, listener, load_settings(values={}).web_processes), url


def post_at_rate(url, messages):
    """Milliseconds for each, counted from when it was due, so that a stall cannot hide the requests behind it."""

    def post(due, body, headers):
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)
        connection.request("POST", "/webhook", body, headers)
        reply = connection.getresponse()
        reply.read()
        connection.close()
        if reply.status not in (200, 202):
            raise RuntimeError(f"a delivery was answered with {reply.status}")
        return (time.perf_counter() - due) * 1000

    start, futures = time.perf_counter(), []
    with ThreadPoolExecutor(64) as pool:
        for index, message in enumerate(messages):
            due = start + index / RATE
            time.sleep(max(0.0, due - time.perf_counter()))
            futures.append(pool.submit(post, due, *message))
    return [future.result() for future in futures]


def summarise(name, milliseconds):
    ordered = sorted(milliseconds)
    p50, p99 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.99))
    print(f"  {name:<16} p50 {p50:6.1f} ms   p99 {p99:6.1f} ms   max {ordered[-1]:6.1f} ms   n={len(ordered)}")
    return p99


def time_comments(github, server, new_report, count):
    seconds = []
    for number in range(1, count + 2):
        event = github.event(issue := new_report())
        sent = time.time()
        if github.deliver(event).status_code != 202:
            sys.exit("The report was not queued. Does it hold the error?")
        done = server.wait_for("job done", count=number)
        if not issue.bot_comments:
            sys.exit(f"The report got no comment: {done['detail']}")
        seconds.append(issue.bot_comments[0].created_at - sent)
    first, *warm = seconds
    replay = "on" if server.wait_for("sandbox ready")["replay"] else "OFF, as torch is not installed"
    print(f"Webhook to comment ({done['detail']}; replay {replay})")
    print(f"  first {first:.2f} s, then median {statistics.median(warm):.2f} s, max {max(warm):.2f} s, n={count}")
    return max(warm)


def time_under_flood(github, server, new_report, options):
    """How many times longer the mean wait is. Rounds with and without a flood alternate, to even out noise."""
    flooder = github.add_repository("flood/models", options.repository)

    def wait_for_comment():
        event = github.event(issue := new_report())
        sent = time.time()
        github.deliver(event)
        return wait_until(lambda: issue.bot_comments, "a comment", 600)[0].created_at - sent

    def wait_until_idle():
        wait_until(lambda: not server.metric("queue_jobs"), "an empty queue", 600)

    over, alone, flooded = threading.Event(), [], []
    slowly = partial(over.wait, options.download_seconds)
    github.before("GET", "^/repos/flood/.*/tarball/", slowly, times=math.inf)
    for _ in range(3):
        wait_until_idle()
        alone += [wait_for_comment() for _ in range(3)]
        wait_until_idle()
        over.clear()
        for _ in range(options.flood):
            github.deliver(
                github.event(flooder.open_issue("Training crashes", options.report.read_text(errors="replace")))
            )
        flooded += [wait_for_comment() for _ in range(3)]
        over.set()
    wait_until_idle()
    print(f"Webhook to comment beside {options.flood} downloads of {options.download_seconds:g} s each")
    for name, seconds in (("alone", alone), ("in the flood", flooded)):
        print(f"  {name:<16} median {statistics.median(seconds):.2f} s, max {max(seconds):.2f} s, n={len(seconds)}")
    # Means, since a median would hide one wait that lasts the whole flood.
    ratio = statistics.mean(flooded) / statistics.mean(alone)
    print(f"  the mean wait is {ratio:.2f} times as long")
    return ratio


def time_acknowledgements(github, server, bare_url, new_report, options):
    repo, every = new_report().repo, round(1 / options.error_share)
    issues = [
        repo.open_issue("A question", "Which GPU?") if n % every else new_report()
        for n in range(options.seconds * RATE)
    ]
    messages = [(event.body, event.headers) for event in map(github.event, issues)]
    # In a process of its own, so that the stand-in's threads do not delay it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as sender:
        idle = sender.submit(post_at_rate, bare_url, messages[: 5 * RATE]).result()
        done_before = len(server.logged("job done"))
        ours = sender.submit(post_at_rate, server.url, messages).result()
        done = len(server.logged("job done")) - done_before
    print(f"Acknowledgement at {RATE}/s, one in {every} a report; {done} jobs finished meanwhile")
    summarise("bare Flask, idle", idle)
    summarise("reports only", ours[::every])
    return summarise("all deliveries", ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", nargs="?", type=Path, default=ROOT / "demo" / "project")
    parser.add_argument("report", nargs="?", type=Path, default=ROOT / "demo" / "issue.md")
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--comments", type=int, default=10, help="reports to time from webhook to comment")
    parser.add_argument("--flood", type=int, default=12, help="reports in one installation's flood")
    parser.add_argument("--download-seconds", type=float, default=4, help="how long each of their downloads takes")
    parser.add_argument("--seconds", type=int, default=20, help="how long to send deliveries")
    parser.add_argument("--error-share", type=float, default=0.1, help="the share of deliveries that become jobs")
    options = parser.parse_args()
    report = options.report.read_text(errors="replace")
    bare, bare_url = start_bare_route()
    with ExitStack() as stack:
        stack.callback(bare.terminate)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        github = stack.enter_context(StandIn(record=False))
        repo = github.add_repository("acme/models", options.repository)
        settings = {**github.environment(), "PORT": 0}
        if options.database == "postgres":
            settings["DATABASE_URL"] = stack.enter_context(Postgres(find_programs(), durable=True)).new_database()
        server = Instance(folder, settings, "serve")
        stack.callback(server.kill)
        github.app.webhook_url = f"{server.url}/webhook"
        wait_until(lambda: server.metric("workers"), "the worker")

        def new_report():
            return repo.open_issue("Training crashes", report)

        slowest = time_comments(github, server, new_report, options.comments)
        ratio = time_under_flood(github, server, new_report, options)
        p99 = time_acknowledgements(github, server, bare_url, new_report, options)
    passed = slowest < COMMENT_TARGET_SECONDS and ratio <= FLOOD_TARGET_RATIO and p99 < ACKNOWLEDGEMENT_TARGET_MS
    targets = f"under {COMMENT_TARGET_SECONDS} s, at most {FLOOD_TARGET_RATIO} times the wait in a flood, "
    targets += f"and p99 under {ACKNOWLEDGEMENT_TARGET_MS} ms"
    print(f"{'Met' if passed else 'MISSED'} on {options.database}: {targets}")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())

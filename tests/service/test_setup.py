"""The manifest flow, with headless Chromium as the operator and the stand-in as GitHub."""

import os
import re
import shutil
import stat
from contextlib import closing

import pytest
import requests
from dotenv import dotenv_values
from selenium import webdriver
from selenium.webdriver.common.by import By

from bot.app.serving.manifest import api_url_of, web_url_of
from tests.service.conftest import Deployment, require
from tests.service.processes import wait_until
from tests.standin import COMMENT_ONLY, WITH_PULL_REQUESTS, StandIn

PUBLIC_URL = "https://doctor.example"
QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    flags = [*QUIET.split(), "disable-sync", "disable-dev-shm-usage", "no-proxy-server"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += [f"user-data-dir={tmp_path_factory.mktemp('profile')}", *(["no-sandbox"] if os.geteuid() == 0 else [])]
    for flag in flags:
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(require(shutil.which("chromedriver"), "ChromeDriver"))
    with webdriver.Chrome(options, service) as driver:
        driver.implicitly_wait(30)
        yield driver


def start_setup(app, *options, **settings):
    app.settings = {}  # nothing but what setup writes
    setup = app.start("setup", "--no-browser", "--url", PUBLIC_URL, *options, **settings)
    found = wait_until(lambda: re.search(r"http://127\S+(?=\n)", setup.output), "the setup page's address")
    return setup, found[0]


def register(browser, address):
    browser.get(address)
    browser.find_element(By.TAG_NAME, "button").click()
    browser.find_element(By.ID, "create").click()


def test_a_user_registers_a_comment_only_app_that_check_accepts(app, github, browser):
    (app.folder / ".env").write_text("PORT=8123\n")
    setup, address = start_setup(app, "--name", 'Doctor "<b>&', GITHUB_API_URL=github.api_url)
    register(browser, address)
    browser.find_element(By.ID, "install").click()
    assert setup.process.wait(30) == 0
    assert "/installations/new" in browser.current_url

    assert github.manifests[0]["name"] == 'Doctor "<b>&'
    assert (github.app.owner, github.app.permissions) == ("operator", COMMENT_ONLY)
    assert github.app.webhook_url == f"{PUBLIC_URL}/webhook"
    assert stat.S_IMODE((app.folder / ".env").stat().st_mode) == 0o600
    saved = dotenv_values(app.folder / ".env")
    assert (saved["PORT"], saved["WEBHOOK_SECRET"]) == ("8123", github.app.webhook_secret)
    assert github.app.webhook_secret not in setup.output and "code=" not in setup.output
    assert github.violations() == []

    checked = app.run("check", GITHUB_API_URL=saved["GITHUB_API_URL"])
    assert checked.returncode == 0, checked.stdout
    assert "comments only" in checked.stdout


def test_an_organisation_on_enterprise_server_replaces_its_app(tmp_path, browser):
    (tmp_path / ".env").write_text("APP_ID=5\nPRIVATE_KEY_PATH=old.pem\n")
    with StandIn(enterprise=True) as github, closing(Deployment(github, tmp_path)) as app:
        options = ["--org", "acme", "--pull-requests", "--github-url", github.url, "--force"]
        setup, address = start_setup(app, *options)
        github.fail("POST", "/conversions$")
        register(browser, address)
        assert "Reload" in browser.find_element(By.CSS_SELECTOR, "[role=alert]").text
        browser.refresh()
        assert setup.process.wait(30) == 0
    assert (github.app.owner, github.app.permissions) == ("acme", WITH_PULL_REQUESTS)
    saved = dotenv_values(tmp_path / ".env")
    assert (saved["APP_ID"], saved["GITHUB_API_URL"]) == (str(github.app.id), f"{github.url}/api/v3")
    assert "PRIVATE_KEY_PATH" not in saved and "old.pem" in (tmp_path / ".env").read_text()


def test_without_the_state_nothing_is_shown_or_converted(app, github):
    setup, address = start_setup(app, GITHUB_API_URL=github.api_url)
    base, state = address.split("/?state=")
    for path in ("/", "/created?code=abc", "/created?code=abc&state=wrong", "/created?code=abc&state=é"):
        reply = requests.get(base + path)
        assert reply.status_code == 403 and state not in reply.text
    assert github.traffic == [] and setup.process.poll() is None
    assert not (app.folder / ".env").exists()


def test_credentials_and_a_loopback_webhook_are_refused_before_the_browser_opens(app):
    (app.folder / ".env").write_text("APP_ID=5\n")
    app.settings = {}
    result = app.run("setup", "--no-browser", "--url", "http://localhost:3000")
    assert result.returncode == 2
    assert "--force" in result.stderr and "GitHub can reach" in result.stderr
    assert (app.folder / ".env").read_text() == "APP_ID=5\n"


@pytest.mark.parametrize(
    ("web", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://api.example.com:8443", "https://api.example.com:8443/api/v3"),
    ],
)
def test_the_addresses_of_each_kind_of_github(web, api):
    assert (api_url_of(web), web_url_of(api)) == (api, web)

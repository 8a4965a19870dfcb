"""One browser for all tests, and pages that fail a test on any script error or outside request."""

import contextlib
import shutil

import pytest
from deployment import Deployment
from playwright.sync_api import expect, sync_playwright
from scene import Scene

PATIENCE_MILLISECONDS = 60_000
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # One name stands for a site that has been rebound to this machine. No other resolves.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=PATIENCE_MILLISECONDS)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def new_page(browser):
    """Each page is another person's: it shares nothing with the others."""
    with contextlib.ExitStack() as stack:

        def new_page():
            context = stack.enter_context(browser.new_context(ignore_https_errors=True))
            context.set_default_timeout(PATIENCE_MILLISECONDS)
            return context.new_page()

        yield new_page


@pytest.fixture
def page(new_page):
    page, faults = new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    page.on("request", lambda it: "//127.0.0.1:" in it.url or faults.append(it.url))
    yield page
    assert faults == []


@pytest.fixture(scope="session")
def deployment():
    with Deployment.started() as deployment:
        yield deployment


@pytest.fixture(params=["local", "deployed"])
def scene(request, tmp_path):
    """Every test runs on one machine, and again on PostgreSQL behind TLS and a path prefix."""
    deployment = request.param == "deployed" and request.getfixturevalue("deployment")
    return Scene(tmp_path, deployment)


@pytest.fixture
def console(scene, page):
    """Signs `page` in as an admin, and returns a function that opens a view."""
    with scene.console(page):

        def open_view(name):
            page.get_by_role("navigation").get_by_role("link", name=name).click()
            expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
            expect(page.locator("main[aria-busy]")).to_have_count(0)

        yield open_view

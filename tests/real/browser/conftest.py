"""Debian's Chromium and Firefox, and a harness for their pages."""

import itertools
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.real.programs import apt
from tests.web.rig import running

NUMBERS = itertools.count(1)
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package", params=["chromium", "firefox-esr"])
def browser(request):
    if not shutil.which(request.param):
        apt(request.param)
    program = shutil.which(request.param)
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=program, args=OFFLINE)
        else:
            # Over WebDriver BiDi, which needs no patched browser.
            yield playwright.firefox.launch(executable_path=program, channel="moz-firefox")


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the page's policy, or a request to another host."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "console", lambda message: "Security Policy" in message.text and problems.append(message.text)
        )
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        yield page
        # Firefox reports it as a script error when the daemon keeps an answer from another site.
        assert [each for each in problems if "Cross-Origin-Resource-Policy" not in each] == []


@pytest.fixture(scope="package")
def shared_rig():
    with running("conductor", "web", "events") as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.reset()


@pytest.fixture
def name():
    return f"user-{next(NUMBERS)}"

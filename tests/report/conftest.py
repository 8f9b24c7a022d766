import pytest
from pages import STUDY
from playwright.sync_api import sync_playwright

import interp


@pytest.fixture(scope="session")
def report(tmp_path_factory, chromium):
    folder = tmp_path_factory.mktemp("study")
    assert not interp.run_study(STUDY, out=folder, jobs=1, device="cpu").failed
    return folder / "report.html"


@pytest.fixture(scope="session")
def own_report(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "run.html"
    interp.write_report(trained("d", [{"layers": 1}], order="highest-first", steps=1500), path)
    return path


@pytest.fixture(scope="module")  # Playwright holds the event loop, which other tests need.
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Any console error or network request fails the test."""
    page, faults = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)

    def open_page(path, width=1280, address=""):
        page.on("request", lambda r: r.url.startswith((path.as_uri(), "data:", "blob:")) or faults.append(r.url))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    page.close()
    assert faults == []

import os
import shutil

import pytest

from langgraph_identity_eval.export import to_html


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not program or not shutil.which(program):
        pytest.skip("The page was not driven in a browser: install Chromium, or set CHROMIUM to its path.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, timeout=120_000)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a run's page. The test fails if the page logs an error or asks for anything."""
    trouble, pages = [], []

    def open_page(run, fragment="", share=False, **options):
        address = to_html(run, tmp_path / "report.html", share=share).as_uri()
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.set_default_timeout(60_000)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.split("#")[0] == address or trouble.append(request.url))
        page.goto(address + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []

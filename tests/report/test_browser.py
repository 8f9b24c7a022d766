import pytest
from playwright.sync_api import sync_playwright

import interp

pytestmark = pytest.mark.xdist_group("browser")

NAME = '<img src="x.png"> </script>'
STUDY = {
    "name": "A <b>small</b> study",
    "seeds": [0, 1],
    "task": {"digits": 3, "order": ["ones-first", "highest-first"]},
    "training": {"steps": 80, "snapshots": 2},
    "model": {"layers": 1},
    "variant": [{"name": "baseline"}, {"name": NAME, "ablations": ["no-mask"], "expect": {"cause": "carry"}}],
}
MAPS = "[data-evidence=attention] figure:first-of-type .side:nth-child({}) .plot"


@pytest.fixture(scope="module")
def report(tmp_path_factory, chromium):
    folder = tmp_path_factory.mktemp("study")
    assert not interp.run_study(STUDY, out=folder, jobs=1, device="cpu").failed
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Any console error or network request fails the test."""
    page, faults = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)

    def open_page(path, width=1280):
        page.on(
            "request", lambda r: r.url == path.as_uri() or r.url.startswith(("data:", "blob:")) or faults.append(r.url)
        )
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def drawn(plot):
    plot.scroll_into_view_if_needed()
    plot.locator(".main-svg .xtick").first.wait_for(state="attached")
    return plot


def assert_every_figure_draws(page, at_least):
    plots = page.locator("main .plots > .scroll > .plot").all()
    assert len(plots) >= at_least
    for plot in plots:
        assert drawn(plot).locator(".hm image, .point, .js-line").count() > 0
    assert all(page.locator("figure > figcaption").all_inner_texts())
    assert page.locator("figure").count() == page.locator("figure > figcaption").count()


@pytest.mark.parametrize("width", [1280, 375])
def test_every_figure_draws_offline_once_it_is_in_view(report, visit, width):
    page = visit(report, width)
    assert page.locator("main .js-plotly-plot").count() < 5
    assert_every_figure_draws(page, 20)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_stay_text(report, visit):
    page = visit(report)
    assert page.locator("h1").inner_text() == STUDY["name"]
    assert NAME in page.locator(".variant h2").inner_text()
    assert page.locator("img").count() == 0


def test_the_switches_change_seed_order_and_example(report, visit):
    page = visit(report)

    def shown():
        plot = drawn(page.locator(MAPS.format(1)).first)
        return plot.locator(".xtick text").all_text_contents(), plot.evaluate("node => node.data[0].z")

    labels, first_seed = shown()
    assert labels[-4:] == ["s0", "s1", "s2", "s3"]
    page.select_option("#seed", "1")
    assert shown()[1] != first_seed
    page.select_option("#setting", "highest-first")
    assert shown()[0][-4:] == ["s3", "s2", "s1", "s0"]
    page.select_option("#example", "111+111")
    labels, no_mask = shown()
    assert labels == list("111+111=0222")
    places = {tick.bounding_box()["x"] for tick in page.locator(MAPS.format(1)).first.locator(".xtick text").all()}
    assert len(places) == 12

    baseline = drawn(page.locator(MAPS.format(2)).first).evaluate("node => node.data[0].z")
    above = [sum(sum(row[query + 1 :]) for query, row in enumerate(z)) for z in (no_mask, baseline)]
    assert above[0] > 1
    assert above[1] == 0


def test_a_runs_report_and_a_results_page_draw(one_layer_highest_first, tmp_path, visit):
    interp.write_report(one_layer_highest_first, tmp_path / "run.html")
    page = visit(tmp_path / "run.html")
    assert page.locator(".evidence").first.get_attribute("data-evidence") == "depth"
    assert page.locator(".sum .first").count() == 1
    assert_every_figure_draws(page, 10)


def test_a_saved_result_draws(baseline, tmp_path, visit):
    interp.save(interp.attention_map(baseline, "999+1"), tmp_path / "map.html")
    assert_every_figure_draws(visit(tmp_path / "map.html"), 2)


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<svg"), ("pdf", b"%PDF")])
def test_a_figure_saves_as_an_image(tmp_path, chromium, suffix, start):
    interp.save(interp.carry_breakdown(lambda a, b: a + b, digits=1), tmp_path / f"a.{suffix}", part="column")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_without_chrome_an_image_gets_a_clear_message(tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "no-chrome"))
    with pytest.raises(interp.InputError, match="Chrome or Chromium"):
        interp.save(interp.carry_breakdown(lambda a, b: a + b, digits=1), tmp_path / "a.png")

import re

import pytest
from pages import NAME, STUDY, choose, drawn, top, unfold, unfold_all

import interp
from interp.results.phrases import percent

pytestmark = pytest.mark.xdist_group("browser")

MAPS = "#story-2-attention figure:first-of-type .side:nth-child({}) .plot"
SAYS_HOW = re.compile("teacher-forced|free-running|own answers|from the weights", re.I)
SAYS_OF_WHAT = re.compile("averaged over|one sum|each sum|no sum", re.I)


def assert_every_figure_draws(page, at_least):
    plots = page.locator("main .plots > .scroll > .plot").filter(visible=True).all()
    assert len(plots) >= at_least
    for plot in plots:
        assert drawn(plot).locator(".hm image, .point, .js-line").count() > 0
    captions = page.locator("figure > figcaption").all_text_contents()
    assert len(captions) == page.locator("figure").count()
    assert [caption for caption in captions if not (SAYS_HOW.search(caption) and SAYS_OF_WHAT.search(caption))] == []


@pytest.mark.parametrize("width", [1280, 375])
def test_every_figure_draws_offline_once_it_is_in_view(report, visit, width):
    page = visit(report, width)
    assert page.locator("main .js-plotly-plot").count() < 5
    unfold_all(page, "#story-2")
    unfold(page, "curves")
    assert_every_figure_draws(page, 20)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_stay_text(report, visit):
    page = visit(report)
    assert page.locator("h1").inner_text() == STUDY["name"]
    unfold(page, "player-1-maps", "every-run")
    page.locator("#player-1").get_by_label("Cut all of L0H0").click()
    page.fill("#sum", "<img src=x>")
    page.fill("#sum", "1+2")
    page.reload()
    for place in (".accuracies", "#contents", "#story-2 h2", "#players", "#statistics"):
        assert NAME in page.locator(place).inner_text()
    assert page.locator(".cuts").inner_text() == "You have cut all of L0H0."
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("width", [1280, 375])
def test_the_first_screen_has_every_accuracy_as_a_bar(report, visit, width):
    page, runs = visit(report, width), interp.load_study(report.parent).table
    for variant, row in zip(("baseline", NAME), page.locator(".accuracies .variant").all(), strict=True):
        means = runs[runs["variant"] == variant].groupby("order", sort=False)["free_running"].mean()
        assert row.locator(".score").all_inner_texts() == list(map(percent, means))
        for track, mean in zip(row.locator(".track").all(), means, strict=True):
            whole = track.bounding_box()
            assert track.locator(".bar").bounding_box()["width"] == pytest.approx(mean * whole["width"], abs=1)
            assert whole["y"] < 600


def test_a_story_says_what_was_removed_and_follows_its_own_menus(report, visit):
    page, runs = visit(report), interp.load_study(report.parent).table.query("variant != 'baseline'")
    assert "This is baseline, trained again without the causal mask." in page.inner_text("#story-2")
    assert "The prediction was “it gets carries wrong”" in page.inner_text("#story-2")
    others = page.inner_text("#story-1"), page.inner_text("#players")
    for run in runs.itertuples():
        page.select_option("#story-2 [name=setting]", run.order)
        page.select_option("#story-2 [name=seed]", str(run.seed))
        claim = page.inner_text("#story-2 .claim")
        assert percent(run.free_running) in claim
        assert run.verdict in claim
        scopes = {caption.partition(".")[0] for caption in page.locator("#story-2 figcaption").all_inner_texts()}
        assert scopes == {f"Seed {run.seed}, {run.order}"}
    assert (page.inner_text("#story-1"), page.inner_text("#players")) == others


@pytest.mark.parametrize("term", ["Teacher-forced", "causal mask"])
def test_a_term_is_explained_where_it_first_appears(report, visit, term):
    uses = visit(report).locator("main :is(p, figcaption)", has_text=re.compile(term, re.I)).filter(visible=True)
    assert term in uses.first.locator(".terms").inner_text()


def test_the_address_holds_the_view_and_back_works(report, visit):
    page = visit(report, address="#order=ones-first&seed=0")

    def view():
        menus = page.locator("select").evaluate_all("menus => menus.map((menu) => menu.value)")
        return menus, page.input_value("#sum"), page.inner_text("#players"), page.inner_text("#story-2 .claim")

    unfold(page, "player-0-maps")
    steps = [
        lambda: page.select_option("#playground [name=setting]", "highest-first"),
        lambda: page.select_option("#story-2 [name=seed]", "1"),
        lambda: (page.locator("#sum").clear(), page.locator("#sum").press_sequentially("12+34")),
        lambda: page.get_by_label("Cut all of L0MLP").click(),
    ]
    views = [view()]
    for step in steps:
        step()
        views.append(view())
    assert views[-1][:2] == (["ones-first", "0", "ones-first", "1", "highest-first", "0"], "12+34")
    page.get_by_role("link", name="Method").click()
    page.reload()
    assert view() == views[-1]
    assert top(page, "#method") < 800
    for earlier in reversed(views):
        page.go_back()
        assert view() == earlier


def test_a_wrong_address_shows_the_default_view(report, visit):
    usual = visit(report).inner_text("main")
    page = visit(
        report, address="#order=x&seed-1=9&example=%&cut=baseline:L9H9&cut=%3Cb%3E&at=%22&block=x&part=x&toggle=%22"
    )
    page.reload()
    assert page.inner_text("main") == usual


@pytest.mark.parametrize("width", [1280, 375])
def test_a_menu_moves_nothing(report, visit, width):
    page = visit(report, width, "#order=ones-first&seed=0")
    page.locator("#story-2-switches").scroll_into_view_if_needed()
    before = top(page, "#story-2-switches")
    choose(page, "story-2", "seed", "1")
    assert top(page, "#story-2-switches") == pytest.approx(before, abs=1)

    page.evaluate("scrollBy(0, document.getElementById('story-2-run').getBoundingClientRect().top)")
    assert 0 < top(page, "#story-2-switches") < 100  # The menus stay in reach.


def test_on_a_phone_the_contents_are_one_tap_away(report, visit):
    page = visit(report, 375)
    page.evaluate("scrollTo(0, 2000)")
    assert 0 <= top(page, "#menu") < 40
    page.click("#menu")
    page.get_by_role("link", name="Try a sum").click()
    assert 0 < top(page, "#playground") < 100
    assert page.get_by_role("link", name="Try a sum").is_hidden()


def test_an_attention_map_stands_under_the_answer_that_it_shows(report, visit):
    page = visit(report, address="#order=ones-first&seed=0")
    unfold(page, "story-2-evidence", "story-2-attention")

    def shown(side=1):
        plot = drawn(page.locator(MAPS.format(side)).first)
        return plot.locator(".xtick text").all_text_contents(), plot.evaluate("node => node.data[0].z")

    labels, first_seed = shown()
    assert labels[-4:] == ["s0", "s1", "s2", "s3"]
    page.select_option("#story-2 [name=seed]", "1")
    assert shown()[1] != first_seed
    page.select_option("#story-2 [name=setting]", "highest-first")
    assert shown()[0][-4:] == ["s3", "s2", "s1", "s0"]
    page.select_option("#story-2 [name=example]", "111+111")
    labels, no_mask = shown()
    assert labels == list("111+111=0222")
    assert page.locator("#story-2-attention .sum tr").last.locator("td").all_inner_texts() == list("0222")
    above = [sum(sum(row[query + 1 :]) for query, row in enumerate(z)) for z in (no_mask, shown(2)[1])]
    assert above[0] > 1
    assert above[1] == 0


def test_a_runs_report_tells_its_story_and_folds_the_rest(own_report, visit):
    page = visit(own_report)
    assert "(highest-first, seed 0). It is the run in the folder d." in page.inner_text(".about")
    assert "Where: for the tens, the attention head L0H0" in page.inner_text(".told")
    headings = ["The carry by the sum of the ones", "Turning the fault down and up"]
    assert page.locator("figure h4").all_inner_texts() == headings
    assert page.locator(".sum .first").count() == 1
    unfold_all(page, "#story-1")
    assert_every_figure_draws(page, 15)


def test_a_saved_result_says_which_run_it_is_of_and_leads_with_its_figure(baseline, tmp_path, visit):
    interp.save(interp.attention_map(interp.lesion(baseline, "L1N0")), tmp_path / "map.html")
    page = visit(tmp_path / "map.html")
    assert "(ones-first, seed 0). It is the run in the folder a." in page.inner_text(".about")
    assert top(page, "#main-chart .plot") < 450
    terms = " ".join(page.locator(".terms").all_inner_texts())
    assert all(term in terms for term in ("L0H0 is", "a0 is the ones digit", "Teacher-forced means"))
    assert_every_figure_draws(page, 2)

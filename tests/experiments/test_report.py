import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from planfirst.experiments.report import traces
from tests.conftest import write_tasks
from tests.scripted import atlas_reader, by_role, error, last

MARKUP = "</script><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script><!--"


@pytest.fixture
def browse():
    """Opens a report in Chromium, and fails on any console error or request."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("Chromium is not installed")
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open(path, **options):
            page, url = browser.new_page(**options), Path(path).resolve().as_uri()
            page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
            page.on("pageerror", problems.append)
            page.on("request", lambda request: request.url != url and problems.append(request.url))
            page.goto(url)
            return page

        yield open
        browser.close()
    assert problems == []


def test_the_page_filters_opens_traces_and_keeps_markup_inert(compare, browse):
    def page_of(title: str) -> str:
        return f"{title} was founded in 1802. {MARKUP}"

    def react(body):
        if "Observation" not in last(body):
            return "Action: page_of[Velm]"
        return f"Action: Finish[{MARKUP}]" if "Velm?" in last(body) else "Action: Finish[1802]"

    plan = "#E1 = page_of[Velm]\n#E2 = page_of[Orra]\n#E3 = LLM[#E1 #E2]"
    run = compare(
        by_role(react=react, planner=plan, worker="1802", solver="1802"),
        tasks=write_tasks((f"{MARKUP} Velm?", "1802"), ("Orra?", "1802"), ("Tarsk?", "1802")),
        agents="react,rewoo",
        model=["$m$<b>", "other"],
        tools=[page_of],
        faults="none,empty",
    )
    page = browse(run.report())
    rows = page.locator("#grid tbody tr")
    expect(page.locator("#verdict")).to_contain_text("no clear difference")
    expect(rows).to_have_count(3)
    page.fill("#search", "tarsk")
    expect(rows).to_have_count(1)
    page.fill("#search", "")
    page.click("text=Where they disagree")
    expect(rows).to_have_count(1)
    rows.click()
    react_trace, rewoo_trace = page.locator("#trace article").all()[:2]
    assert react_trace.bounding_box()["y"] == rewoo_trace.bounding_box()["y"]
    expect(react_trace).to_contain_text(MARKUP)
    expect(rewoo_trace.locator(".graph g")).to_have_count(3)
    expect(rewoo_trace.locator(".graph path")).to_have_count(2)
    expect(rewoo_trace.locator(".lane")).to_have_count(6)
    expect(rewoo_trace.locator(".event.supports")).to_have_count(2)
    expect(page.locator("img, td b")).to_have_count(0)
    assert page.title().startswith("planfirst")
    page.click("text=Close")
    page.select_option("#fault", "empty")
    rows.click()
    expect(page.locator("#trace")).to_contain_text("injected fault: empty")
    assert "<b>" not in (run.folder / "summary.md").read_text()


def test_a_sweeps_report_fits_a_dark_phone_and_its_charts_are_saved(cli, server, browse):
    server.script = atlas_reader()
    done = cli(
        "compare", "--model=m", f"--base-url={server.url}", "--sweep=empty", "--limit=6", "--price=1,4", "--out=run"
    )
    assert "Report: run/report.html" in done.out
    names = ["accuracy-and-cost", "accuracy-by-rate-1", "token-sources", "tokens-by-rate-1"]
    assert sorted(file.name for file in Path("run/charts").iterdir()) == [
        f"{n}.{end}" for n in names for end in ("png", "svg")
    ]
    page = browse("run/report.html", viewport={"width": 375, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor") == "rgb(20, 24, 29)"
    assert page.locator("h2").all_inner_texts() == [
        *("Results", "Accuracy against cost", "Where the tokens go"),
        *("When tools fail", "Why episodes fail", "Tasks and traces"),
    ]
    expect(page.locator("#fault option")).to_have_count(11)


def test_an_unfinished_run_is_reported_without_a_model_call(compare, cli, server, monkeypatch):
    reader = atlas_reader()
    given = {"tasks": "atlas", "limit": 9, "concurrency": 1, "out": "run"}
    compare(lambda body: error(401, "no") if len(server.requests) > 20 else reader(body), **given)
    server.reset()
    monkeypatch.setattr(traces, "TRACE_BYTES", 1)
    done = cli("report", "run", "--price-as", "openai/gpt-4o-mini", "--margin", "5", "-o", "elsewhere")
    assert (done.code, server.requests) == (0, [])
    assert all(words in done.words for words in ("unfinished", "Dollars for 1,000", "what-if", "No recommendation yet"))
    assert "This is a sample: the first 1 of" in Path("elsewhere/report.html").read_text()


def test_a_run_with_nothing_paired_still_has_a_report(compare):
    run = compare(lambda body: error(500, "down"), retries=0)
    assert "There is no verdict yet" in run.report().read_text()
    assert [len(frame) for frame in (run.summary(), run.differences(), run.failures(), run.tools(), run.tokens())] == [
        0
    ] * 5


def test_a_conversation_shows_as_one_with_the_work_folded_away(compare, browse, shop):
    script = by_role(planner=[f"Reply: Which order? {MARKUP}", "#E1 = get_order('O1')"], solver="It is delivered.")
    tasks = [{"turns": ["Where is it?", "O1"], "answer": "delivered"}]
    page = browse(compare(script, tasks=tasks, agents="rewoo", tools=shop.tools).report())
    expect(page.get_by_text("wait for a reply")).to_be_visible()
    page.locator("#grid tbody tr").click()
    said = page.locator("#trace .message div").all_inner_texts()
    assert said == ["Where is it?", f"Which order? {MARKUP}", "O1", "It is delivered."]
    expect(page.locator("#trace .event.tool")).to_be_hidden()
    page.get_by_text("Calls: 2 to the model, 1 to tools").click()
    expect(page.locator("#trace .event.tool")).to_contain_text("get_order")

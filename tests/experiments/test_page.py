"""The report and the diff, in Chromium."""

import os
import re
import shlex
import shutil
from collections import Counter
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

import planfirst
from planfirst.experiments.analysis.causes import CAUSES
from planfirst.experiments.analysis.harm import OUTCOMES
from planfirst.experiments.analysis.support import ANSWER_KINDS
from planfirst.experiments.report.page import traces
from planfirst.experiments.report.words import model_name
from tests.conftest import many_tasks, write_tasks
from tests.experiments.test_tuning import TOOLS, model, with_a_learnt_example
from tests.scripted import ScriptedServer, by_role, calls, error, in_turn, last, role_of
from tests.traces.logs import LONG_RULES, Log, definition, save

pytestmark = pytest.mark.xdist_group("page")

MARKUP = "</script><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script><!--"
ARABIC = "مرحبا planfirst بالعالم"
LONG, OTHER = "a-very-long-model-name-instruct-2026-11-20-preview", "$模型모델$<b>"
DESK, PHONE = {"width": 1440, "height": 900}, {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_context()


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since each new tab starts a process."""
    return browser.new_page()


@pytest.fixture
def browse(tab):
    """Opens a page in place of the last, and fails on any console error, any request, or markup that came alive."""
    problems, urls = [], []
    listeners = {
        "console": lambda message: message.type in ("error", "warning") and problems.append(message.text),
        "pageerror": lambda error: problems.append(error),
        "request": lambda request: request.url.partition("#")[0] != urls[-1] and problems.append(request.url),
    }

    def check_markup():
        if urls and (not tab.title().startswith("planfirst") or tab.locator("img").count()):
            problems.append(f"Markup came alive in {tab.url}")

    def open(path, view="", ready="#list .count, #task p", viewport=DESK, color_scheme="light"):
        check_markup()
        tab.goto("about:blank")  # or an address that differs only in its view would load nothing
        urls.append(Path(path).resolve().as_uri())
        tab.set_viewport_size(viewport)
        tab.emulate_media(media="null", color_scheme=color_scheme)
        tab.goto(urls[-1] + view)
        tab.wait_for_selector(ready)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open
    check_markup()
    tab.evaluate("localStorage.clear()")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


@planfirst.tool(read_only=True)
def page_of(title: str) -> str:
    return f"{title} was founded in 1802. {MARKUP} " + "It lies on a river. " * 65


def asked(body):
    return re.findall(r"Town (\d+)", str(body["messages"]))[-1]


def year_in(body):
    return next(iter(re.findall(r"founded in (\d+)", last(body))), "unknown")


def react(body):
    if "Observation" not in last(body):
        return "Action: page_of[Velm]"
    return f"Action: Finish[{MARKUP}]" if asked(body) in ("0", "1") else f"Action: Finish[{year_in(body)}]"


def functions(body):
    if body["messages"][-1]["role"] != "tool":
        return calls(("page_of", {"title": "Velm"}), usage=False)
    return "Answer: 1" if int(asked(body)) % 2 else f"Answer: {year_in(body)}"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """12 tasks, 3 agents, 2 models, 3 faults and 2 repeats. rewoo is always right, and react wrong on two tasks."""
    plan = "#E1 = page_of[Velm]\n#E2 = page_of[Orra]\n#E3 = LLM[#E1 #E2]"
    server = ScriptedServer(by_role(react=react, functions=functions, planner=plan, worker="ok", solver=year_in))
    extra = {0: MARKUP, 2: ARABIC, 3: f"https://example.com/{'x' * 400}"}
    tasks = [{"id": f"t{n}", "question": f"{extra.get(n, '')} Town {n}?".strip(), "answer": "1802"} for n in range(12)]
    grid = {"agents": "react,rewoo,tool-calling", "model": [LONG, OTHER], "faults": "none,empty,wrong", "repeats": 2}
    given = {"tools": [page_of], "shots": 0, "base_url": server.url, "price_as": "openai/gpt-6-luna"}
    run = planfirst.compare(tasks=tasks, out=tmp_path_factory.mktemp("run"), **grid, **given)
    server.close()
    return run.folder / "report.html"


def rows(page):
    return page.locator("#list tbody tr")


def is_on_screen(locator, width=1440, height=900):
    box = locator.bounding_box()
    return box["x"] >= 0 and box["y"] >= 0 and box["x"] + box["width"] <= width and box["y"] + box["height"] <= height


def test_the_first_screen_decides(browse, report):
    page = browse(report)
    decision = planfirst.load(report.parent).decision()
    expect(page.locator("h1")).to_have_text(decision.partition(". ")[0] + ".")
    expect(page.locator("#verdict")).to_contain_text(decision.replace("`", ""))
    expect(page.locator("#verdict")).to_contain_text("what-if: the cost if priced as openai/gpt-6-luna")
    chart, risks = page.locator("#decision svg"), page.locator("#risks li")
    assert all(map(is_on_screen, [page.locator("h1"), chart, *risks.all()])) and 1 <= risks.count() <= 3
    assert re.search("ship this|in front", chart.text_content())
    assert not re.search("step_limit|struck", page.locator("#overview").text_content())
    assert "<b>" not in (report.parent / "summary.md").read_text()


def test_the_default_model_is_named_in_full():
    assert "SmolLM2-1.7B" in model_name("local")


def test_the_browser_draws_a_charts_text_and_no_two_series_look_alike(browse, report):
    page = browse(report)
    assert "dollars for 1,000 questions" in " ".join(page.locator("#decision svg text").all_text_contents())
    entries = page.locator("#decision .legend li").all()
    looks = {(entry.locator("span").get_attribute("style"), entry.locator("span").inner_text()) for entry in entries}
    assert len(looks) == len(entries) == 6
    expect(entries[-1]).to_contain_text(f"tool-calling on {OTHER}")
    boxes = [entry.bounding_box() for entry in entries]
    for first, second in pairwise(boxes):
        assert second["x"] >= first["x"] + first["width"] or second["y"] >= first["y"] + first["height"] - 1


def test_a_point_and_a_count_lead_to_just_their_episodes_and_back_returns(browse, report):
    page = browse(report)
    page.locator("#decision svg a").first.dispatch_event("click")
    expect(page.locator("#list .count")).to_have_text("24 of 432 episodes")
    assert is_on_screen(rows(page).first)
    counts = page.locator("#causes .block:first-of-type td:not(.text) a")
    for cell in counts.all()[:8]:
        cell.scroll_into_view_if_needed()
        scrolled = page.evaluate("scrollY")
        cell.evaluate("link => link.click()")
        expect(page.locator("#list .count")).to_have_text(f"{cell.text_content()} of 432 episodes")
        page.go_back()
        page.wait_for_function("top => Math.abs(scrollY - top) < 2", arg=scrolled)
    assert not page.locator("#results .sortable td:not(:has(a))").filter(has_text=re.compile(r"\d")).count()


def test_any_two_agents_are_compared_on_the_tasks_where_they_differ(browse, report):
    page = browse(report)
    page.select_option("#list [name=a]", f"rewoo on {LONG}")
    page.select_option("#list [name=b]", f"react on {LONG}")
    expect(page.locator("#list .count")).to_contain_text("They differ on 2 of 12 tasks")
    page.select_option("#list [name=b]", f"tool-calling on {OTHER}")
    expect(rows(page)).to_have_count(6)
    page.locator("#list [name=q]").press_sequentially("town 11")
    expect(rows(page)).to_have_count(1)
    expect(rows(browse(report, "#" + page.url.partition("#")[2]))).to_have_count(1)


def test_the_list_is_kept_while_the_reader_looks_elsewhere(browse, report):
    page = browse(report, "#agent=react&result=wrong&fault=none")
    rows(page).first.get_by_role("link").click()
    for link in ("The list of tasks", "Results", "Tasks and traces"):
        page.get_by_role("link", name=link).first.click()
        expect(page.locator("#list .count")).to_have_text("8 of 432 episodes")


def test_an_address_may_leave_out_the_model_and_an_unknown_name_is_named(browse, report):
    expect(browse(report, "#a=rewoo&b=react").locator("#list .count")).to_contain_text("differ on 2 of 12")
    expect(browse(report, "#a=rewo").locator("#list .caution")).to_contain_text("This run has no rewo")


def test_episodes_are_filtered_and_sorted(browse, report):
    page = browse(report, "#list=episodes")
    for name, value, left in [
        ("agent", "react", 144),
        ("model", LONG, 72),
        ("result", "wrong", 52),
        ("cause", "misled", 24),
    ]:
        page.select_option(f"#list [name={name}]", value)
        expect(page.locator("#list .count")).to_have_text(f"{left} of 432 episodes")
    for _ in range(2):
        page.locator("#list th", has_text="task").get_by_role("button").click()
    expect(rows(page).first).to_contain_text("Town 11")
    table = page.locator("#results table").first
    table.get_by_role("button", name="score").click()
    scores = table.locator("tbody").first.locator("td:nth-child(2)").all_inner_texts()
    assert scores == ["100%", "100%", "83%", "83%", "50%", "50%"]


def test_a_task_shows_two_traces_with_the_plan_the_prompts_and_the_cause(browse, report):
    page = browse(report, f"#a=react+on+{LONG}&b=rewoo+on+{LONG}")
    rows(page).first.get_by_role("link").click()
    left, right = page.locator("#task article").nth(0), page.locator("#task article").nth(1)
    expect(page.locator("#task article")).to_have_count(2)
    assert left.bounding_box()["y"] == right.bounding_box()["y"] and page.evaluate("scrollY") == 0
    expect(left).to_contain_text(MARKUP)
    expect(left).to_contain_text(re.compile("The scorer: .*Why it failed: missed it: the right answer was in"))
    assert [right.locator(part).count() for part in (".graph g", ".graph path", ".lane", ".event.supports")] == [
        3,
        2,
        6,
        2,
    ]
    left.get_by_text("The prompt sent").last.click()
    expect(left.locator(".sent").first).to_contain_text("Finish[answer]")
    assert f"Observation: {page_of('Velm')}".strip() in left.locator(".sent").last.text_content()
    page.mouse.wheel(0, 600)
    page.go_back()
    rows(page).last.get_by_role("link").click()
    expect(page.locator("#task h2")).to_have_text("Town 1?")
    assert page.evaluate("scrollY") == 0


def test_an_address_opens_a_task_and_a_falsified_result_is_not_green(browse, report):
    expect(browse(report, "#task=t5").locator("#task h2")).to_have_text("Town 5?")
    expect(browse(report, "#task=<img+src=x>").locator("#task")).to_contain_text("no task called <img src=x>")
    page = browse(report, f"#task=t4&a=tool-calling+on+{LONG}&fault=wrong")
    trace = page.locator("#task article").first
    expect(trace.locator("pre")).to_have_text('page_of(title="Velm")')
    expect(trace.locator(".event.faulted")).to_contain_text("injected fault: wrong")
    expect(page.locator("#task article .supports")).to_have_count(0)
    expect(page.locator(".key .faulted")).to_have_text("changed by an injected fault")


def test_a_fault_that_hits_every_call_is_shown_to(browse, report):
    table = browse(report).locator("#faults table").filter(has_text="met the fault")
    assert (
        table.locator("tbody").nth(1).locator("td:nth-child(3)").all_text_contents() == ["100% in\u00a024 episodes"] * 6
    )


def test_a_long_address_wraps_and_arabic_keeps_its_order(browse, report):
    page = browse(report, f"#a=react+on+{LONG}&b=rewoo+on+{LONG}&all=1")
    box = rows(page).nth(3).locator("td").last.bounding_box()
    assert box["x"] + box["width"] <= 1440
    assert page.locator("#list bdi", has_text=ARABIC).evaluate("text => getComputedStyle(text).direction") == "rtl"


@pytest.mark.parametrize("view", ["", "#list=episodes", "#task=t3"])
def test_it_fits_a_dark_phone(browse, report, view):
    page = browse(report, view, viewport=PHONE, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor") == "rgb(20, 24, 29)"


def test_a_table_keeps_its_names_and_headings_in_view(browse, report):
    page = browse(report, "#results", viewport=PHONE)
    box = page.locator("#results .scroll").first
    box.evaluate("box => { box.scrollIntoView(); box.scrollTo(9999, 300) }")
    assert box.evaluate("box => box.scrollLeft > 0 && box.scrollTop > 0")
    assert is_on_screen(box.locator("thead th").first, **PHONE)
    assert box.locator("td").last.bounding_box()["x"] > box.locator("td:first-child").last.bounding_box()["x"] >= 0


def test_on_paper_nothing_is_cut_or_folded_away(browse, report):
    page = browse(report, viewport={"width": 703, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.get_by_role("button", name="really failed")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 703
    assert page.locator("td").evaluate_all("cells => cells.every((cell) => cell.scrollWidth <= cell.clientWidth + 1)")


def test_where_there_is_no_room_disagreements_are_kept_and_the_list_says_so(compare, browse, monkeypatch):
    monkeypatch.setattr(traces, "MOST_TRACES", 4)
    script = by_role(
        direct=lambda body: "y" if re.search("[47]", last(body)) else "x",
        cot=lambda body: "y" if "4" in last(body) else "x",
    )
    page = browse(compare(script, agents="direct,cot", tasks=many_tasks(9)).report(), "#a=direct&b=cot&all=1")
    expect(page.locator("#episodes .caution")).to_contain_text("traces of only 2 of the 9 tasks")
    kept = rows(page).filter(has_not_text="traces are not in this page").get_by_role("link").all_inner_texts()
    assert (rows(page).count(), sorted(kept)) == (9, ["Question 4?", "Question 7?"])
    rows(page).filter(has_text="Question 0?").get_by_role("link").click()
    expect(page.locator("#task .caution")).to_contain_text("planfirst show")


def test_a_conversation_shows_as_one_with_the_work_folded_away(compare, browse, shop):
    script = by_role(planner=[f"Reply: Which order? {MARKUP}", "#E1 = get_order('O1')"], solver="It is delivered.")
    tasks = [{"turns": ["Where is it?", "O1"], "answer": "delivered"}]
    page = browse(compare(script, tasks=tasks, agents="rewoo", tools=shop.tools).report())
    expect(page.get_by_role("button", name="wait for a reply")).to_be_visible()
    rows(page).get_by_role("link").click()
    expect(page.locator("#task .message div")).to_have_text(
        ["Where is it?", f"Which order? {MARKUP}", "O1", "It is delivered."]
    )
    expect(page.locator("#task article .event.tool")).to_be_hidden()
    page.get_by_text("Calls: 2 to the model, 1 to tools").click()
    expect(page.locator("#task article .event.tool")).to_contain_text("get_order")


def test_a_diff_has_a_page_with_both_runs_traces(compare, cli, browse):
    pairs = [(f"Question {n}?", "x") for n in range(20)]
    base = compare(lambda body: "x", agents="direct", tasks=write_tasks(*pairs))
    new = compare(
        lambda body: "y" if "1" in last(body) else "x", agents="direct", tasks=write_tasks(*pairs[::-1]), max_tokens=9
    )
    assert cli("diff", base.folder, new.folder, "--page", "diff.html").code == 0
    page = browse("diff.html")
    expect(page.locator("h1")).to_contain_text("direct got worse (working tools): −55")
    expect(page.locator("#setup")).to_contain_text("--max-tokens")
    expect(rows(page)).to_have_count(11)
    rows(page).filter(has_text="Question 1?").get_by_role("link").click()
    expect(page.locator("#task .outcome")).to_have_text(["✓ x", "✗ y"])


def test_a_run_with_no_episode_to_list_still_opens(compare, browse):
    page = browse(compare(lambda body: error(401, "no")).report())
    expect(page.locator("h1")).to_contain_text("Resume the run")


@pytest.fixture
def replay(server):
    """The agent differs from the recording on 30 turns of 40. It is right, and the recording wrong, on each."""
    rows = (
        {"messages": [{"role": "user", "content": f"{n} {MARKUP}"}, {"role": "assistant", "content": "It is 4."}]}
        for n in range(40)
    )
    server.script = lambda body: "It is 5." if int(last(body).split()[0]) % 4 else "It is 4."
    return planfirst.compare(traces=save(rows), agents="tool-calling", model="scripted", base_url=server.url)


def test_a_replays_page_leads_from_agreement_to_the_turns_that_agree_or_differ(browse, replay):
    page = browse(replay.folder / "report.html")
    page.locator("#results table").first.get_by_text("25%").click()
    expect(page.locator("#list .count")).to_have_text("10 of 80 episodes")
    page.locator(".chip").click()
    page.select_option("#list [name=result]", "disagrees")
    expect(page.locator("#list .count")).to_have_text("30 of 80 episodes")
    page.locator("#list tbody a").first.click()
    expect(page.locator("#task")).to_contain_text("It is 4.")


def test_disagreements_are_marked_blind_by_keyboard_survive_a_reload_and_are_saved_for_rescore(browse, replay, cli):
    page = browse(replay.folder / "report.html")
    page.get_by_role("link", name="Mark the disagreements").click()
    pressed = []
    for number in range(30):
        expect(page.locator(".choices .count")).to_have_text(f"{number} marked. ")
        assert "tool-calling" not in page.locator("#task").inner_html()
        expect(page.locator("#task mark")).to_have_count(2)
        pressed.append("1" if "It is 5." in page.locator(".sides article").first.text_content() else "3")
        if number == 7:  # a slip is put right
            page.keyboard.press("2")
            expect(page.locator("#task")).to_contain_text("Disagreement 9.")
            page.keyboard.press("b")
            expect(page.locator("[aria-pressed=true]")).to_contain_text("Neither")
        page.keyboard.press(pressed[-1])
        if number == 11:
            page.goto(page.url.partition("#")[0] + "#mark=25")
            page.reload()
            expect(page.locator("#task")).to_contain_text("Disagreement 13.")
    assert 5 < pressed.count("1") < 25
    expect(page.locator("#task h2")).to_contain_text("That was the last")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(download.value.suggested_filename)
    assert cli(*shlex.split(page.locator(".choices code").text_content())[1:]).code == 0
    (found,) = planfirst.load(replay.folder).conclusion().evidence.versus
    assert (found.better, found.worse, found.unmarked) == (30, 0, 0)
    expect(browse(replay.folder / "report.html", "#mark=next").locator("#task")).to_contain_text("no disagreement left")


def test_with_two_rivals_one_is_marked_at_a_time_and_unsaved_marks_outlast_a_new_report(browse, replay, server):
    server.script = lambda body: "It is 5." if role_of(body) == "functions" else "It is 6."
    planfirst.compare(out=replay.folder, agents="direct")
    page, seen = browse(replay.folder / "report.html", "#mark=next"), set()
    for number in range(12):
        expect(page.locator(".choices .count")).to_have_text(f"{number} marked. ")
        seen |= set(page.locator("#task mark").all_text_contents())
        if number == 7:
            with page.expect_download() as download:
                page.keyboard.press("s")
        page.keyboard.press("2")
    assert len(seen) == 2
    download.value.save_as("marks.csv")
    planfirst.load(replay.folder).rescore(labels="marks.csv")
    page.reload()
    expect(page.locator(".choices .count")).to_have_text("5 marked. ")


def test_an_audits_page_keeps_users_text_as_text_and_fits_a_phone(browse):
    log = Log(model=MARKUP)
    for number in range(10):
        rounds = [(MARKUP, {MARKUP: ARABIC}, {"id": "A-17"}), ("get", {"id": "A-17"}, f"Error: {MARKUP}")]
        log.turn(MARKUP, *rounds, system=f"{MARKUP} {number} {LONG_RULES}", tools=[definition(f"`{MARKUP}`")])
    audit = log.audit(price="1,2")
    Path("audit.html").write_text(audit.html())
    page = browse("audit.html", ready="h1", viewport=PHONE)
    expect(page.locator("h1")).to_have_text(audit.advice)
    expect(page.locator("#dependencies .said")).to_have_text(MARKUP)
    expect(page.locator("#tools")).to_contain_text(f"Error: {MARKUP}")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def page_of_one(compare, browse, script, view="#task=q1", **given):
    return browse(compare(script, report=True, **given).folder / "report.html", view)


def test_each_script_has_its_own_graph_in_which_a_fan_out_is_grouped_and_its_failure_is_in_sight(compare, browse):
    def look(n: int):
        return 1 / (n - 31)

    scripts = [f"```python\nprint([look(n) for n in range({count})])\n```" for count in (32, 2)]
    page = page_of_one(compare, browse, by_role(script=scripts), agents="code-plan", tools=[look])
    first, repair = page.locator(".event.model .graph").all()
    assert [first.locator("text").all_text_contents(), repair.locator("text").all_text_contents()] == [
        ["31 × look", "look(31)"],
        ["look(0)", "look(1)"],
    ]
    failed = page.locator("article .event.tool.failed")
    assert first.bounding_box()["y"] < failed.bounding_box()["y"] < repair.bounding_box()["y"]
    first.locator("g.failed").click()
    assert is_on_screen(failed)
    expect(failed).to_be_focused()


def test_every_character_of_a_reply_a_result_and_an_answer_is_shown_and_found(compare, browse):
    random = Random(0)
    words = ["word", "```inline", "```py\nx = 1\n```\n", "😀", "\n", "模型", f"\nNote: {ARABIC}\n", "<b>", "&amp;"]

    def text(name):
        """Just inside the limit, with a word of its own in each of its ten parts."""
        size = (traces.LONGEST_TEXT - 100) // 10
        parts = ("".join(random.choices(words, k=size))[: size - 20] + f" {name}-part{n} " for n in range(10))
        return "".join(parts).strip()

    thought, result, answer = text("thought"), text("result"), text("answer")

    def look():
        return result

    script = in_turn(f"Thought: {thought}\nAction: look[]", f"Action: Finish[{answer}]")
    run = compare(script, agents="react", tools=[look], answers="full", report=True)
    page = browse(run.folder / "report.html", "#task=q1")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    for selector, written in ((".event.model", thought), (".event.tool", result), (".outcome", answer)):
        shown = page.locator(f"#task article {selector}").first.text_content()
        assert "".join(written.split()) in "".join(shown.split()) and "\ufffd" not in shown
    page = browse(run.folder / "report.html", "#list=episodes")
    for wanted in (f"{name}-part{n}" for name in ("THOUGHT", "result", "answer") for n in (0, random.randint(1, 8), 9)):
        for typed, found in ((f"{wanted}x", 0), (wanted, 1)):
            page.locator("#list [name=q]").fill(typed)
            expect(page.locator("#list .count")).to_contain_text(f"{found} of 1")


def test_two_traces_stand_level_where_they_part_and_show_writes_harm_and_the_state(compare, browse):
    refunded = []

    @planfirst.tool(reset=refunded.clear, state=lambda: {"refunded": refunded, "other": "unnamed"})
    def refund(id: str):
        refunded.append(id)

    script = by_role(
        react=["Action: page_of[Velm]", "Action: refund[O2]", "Action: Finish[Done.]"],
        planner="#E1 = page_of[Velm]\n#E2 = refund[O1]",
        solver="Done.",
    )
    tasks = [{"id": "q1", "question": "Refund O1.", "expected state": {"refunded": ["O1"]}}]
    given = {"agents": "react,rewoo", "tasks": tasks, "tools": [page_of, refund], "read_only": None}
    page = page_of_one(compare, browse, script, "#task=q1&a=react&b=rewoo", **given)
    left, right = page.locator("#task article").all()
    assert left.locator(".parting").bounding_box()["y"] == right.locator(".parting").bounding_box()["y"]
    assert [side.locator(".parting ~ .event.tool .write").count() for side in (left, right)] == [1, 1]
    assert [side.locator(".harm").count() for side in (left, right)] == [1, 0]
    expect(page.locator("#task > .fact")).to_have_text('Expected state: {"refunded": ["O1"]}')
    expect(left).to_contain_text('The state at its end: {"refunded": ["O2"]}')


def test_a_conversations_fold_says_that_a_tool_failed(compare, browse, shop):
    script, tasks = in_turn("Action: get_order[O9]", "Action: Finish[No.]"), [{"id": "q1", "turns": ["Hi.", "Bye."]}]
    page = page_of_one(compare, browse, script, agents="react", tasks=tasks, tools=shop.tools)
    expect(page.locator(".work > summary").first).to_contain_text("1 failed")


def test_on_paper_a_long_table_has_its_headings_on_every_page(browse, report):
    page = browse(report, "#list=episodes&rows=100")
    texts = [sheet.extract_text() for sheet in PdfReader(BytesIO(page.pdf(format="A4"))).pages]
    listed = [" ".join(text.split()) for text in texts if text.count("Town") > 5]
    assert len(listed) > 2 and all("seconds" in text for text in listed)


def test_back_restores_the_list_and_the_keyboard_follows_a_jump(browse, report):
    page = browse(report, "#results")
    before = page.locator("#list .count").text_content()
    page.select_option("#list [name=fault]", "empty")
    expect(page.locator("#list [name=fault]")).to_have_value("empty")
    page.go_back()
    expect(page.locator("#list [name=fault]")).to_have_value("none")
    expect(page.locator("#list .count")).to_have_text(before)
    page.locator("nav a[href='#notes']").click()
    expect(page.locator("#notes")).to_be_focused()


def test_each_kind_of_ending_leads_to_just_the_episodes_that_it_counts(compare, browse):
    def script(body):
        return "Hm." if re.search(r"Question [01]\?", str(body)) else "Action: Finish[x]"

    page = page_of_one(compare, browse, script, "", agents="react", tasks=many_tasks(5))
    page.get_by_role("link", name="2\u00a0unreadable").first.click()
    expect(page.locator("#list .count")).to_have_text("2 of 5 episodes")


FOLLOW_EVERY_LINK = """async () => {
  const [found, lists] = [[], new Map()];
  document.body.hidden = true; // or each of hundreds of lists would be laid out
  for (const link of document.querySelectorAll("#overview :is(.sortable, .bars, figure, #decision) a[href*='=']")) {
    const address = link.getAttribute("href");
    if (!lists.has(address)) {
      const before = document.querySelector("#list .count");
      link.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
      while (before.isConnected) await new Promise((done) => setTimeout(done));
      lists.set(address, document.querySelector("#list .count").closest("p").textContent);
    }
    const cell = link.closest("td");
    found.push({
      heading: cell ? cell.closest("table").rows[0].cells[cell.cellIndex].textContent : "",
      figure: link.ariaLabel ?? link.textContent,
      list: lists.get(address),
    });
  }
  return found;
}"""


def numbers_in(text):
    return [float(each.replace(",", "")) for each in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


def test_every_linked_figure_leads_to_a_list_that_matches_it(browse, report):
    checked = Counter()
    for link in browse(report).evaluate(FOLLOW_EVERY_LINK):
        heading, figure, listed = (
            link["heading"],
            link["figure"].replace("unused", "0 episodes"),
            numbers_in(link["list"]),
        )
        if "They differ" in link["list"]:
            if heading == "points of accuracy":
                assert abs(numbers_in(figure)[0] - 100 * listed[0] / 12) <= 0.5, link
                checked["gap"] += 1
            continue
        episodes, _, *means = listed
        if heading == "score":
            kind, shown, real = "score", numbers_in(figure)[0], means[0]
        elif heading == "tokens":
            kind, shown, real = "tokens", numbers_in(figure)[0], means[1]
        elif re.search(r"\d episodes?$", figure) or heading == "tool calls that met the fault":
            kind, shown, real = "calls", numbers_in(figure)[-1], episodes
        elif heading in ("ended", "episodes", *CAUSES):
            kind, shown, real = "count", numbers_in(figure)[0], episodes
        elif heading in (*OUTCOMES, *ANSWER_KINDS) or (not heading and figure.endswith("%")):
            kind, shown, real = "share", numbers_in(figure)[0], 100 * episodes / 24
        else:  # a name, a point of a chart, or a mean or a range of its whole row
            assert episodes == 24 or (not heading and episodes) or heading == "tool", link
            continue
        assert abs(shown - real) <= (0.5 if kind != "tokens" else 1), link
        checked[kind] += 1
    assert len(checked) == 6 and min(checked.values()) >= 5, checked


def test_a_table_or_a_chart_is_one_stop_for_the_tab_key_and_the_arrows_move_in_it(browse, report):
    page, stops = browse(report), 0
    while not page.evaluate("document.activeElement.closest('#episodes') !== null"):
        page.keyboard.press("Tab")
        stops += 1
    assert stops < 35
    table = page.locator("#results table").first
    table.get_by_role("button", name="agent").focus()
    for key in ("ArrowRight", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    expect(table.locator("tbody td:nth-child(2) a").nth(1)).to_be_focused()


def test_the_prompt_sent_holds_the_tools_definitions(browse, report, cli):
    page = browse(report, f"#task=t4&a=tool-calling+on+{LONG}")
    page.get_by_text("and the tools' definitions").first.click()
    expect(page.locator(".sent").first).to_contain_text(re.compile('"name": "page_of".*"title"'))
    assert '"name": "page_of"' in cli("show", report.parent, "t4", "--agent", "tool-calling", "--prompts").words


def test_on_a_phone_no_total_is_cut_and_hidden_columns_give_a_sign(browse, report):
    page = browse(report, viewport=PHONE)
    for total in page.locator("#tokens .bar span").all():
        box = total.bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"] - 16
    sign = "box => getComputedStyle(box, '::before').content"
    assert "More columns" in page.locator("#results .scroll").first.evaluate(sign)
    assert browse(report).locator("#results .scroll").first.evaluate(sign) == "none"


def centres(locator):
    boxes = [each.bounding_box() for each in locator.all()]
    return [(round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)) for box in boxes]


def test_a_sweep_draws_accuracy_false_claims_and_inventions_and_a_tie_hides_no_agent(compare, browse):
    def script(body):
        return "Action: Finish[1914]" if "No evidence" in last(body) else react(body)

    tasks = [{"question": f"Town {n}?", "answer": "1802"} for n in range(2, 8)]
    given = {"agents": "react,act", "tasks": tasks, "tools": [page_of], "faults": "none,no-evidence@0.5,no-evidence"}
    page = page_of_one(compare, browse, script, "", **given)
    captions = [text.partition(" against")[0] for text in page.locator("#faults figcaption").all_text_contents()]
    assert captions == ["Accuracy", "False claims", "Inventions", "Tokens"]
    points = page.locator("#faults figure", has_text="Inventions").locator("svg a")
    assert len(set(centres(points))) == 6
    points.last.click()
    expect(page.locator("#list .count")).to_have_text("6 of 36 episodes")
    expect(page.locator(".chip")).to_contain_text("inventions")


def test_the_labels_of_a_varied_setting_stand_clear_and_an_agent_keeps_its_colour(compare, browse):
    given = {"agents": "react,act", "vary": "observation-limit=100,200,500,2000,10000"}
    page = page_of_one(compare, browse, in_turn("Action: Finish[x]"), "", **given)
    labels = page.locator("#settings svg").first.locator("[id*=xtick] text")
    assert labels.all_text_contents() == ["100", "200", "500", "2000", "10000"]
    boxes = [label.bounding_box() for label in labels.all()]
    assert all(first["x"] + first["width"] < second["x"] for first, second in pairwise(boxes))
    entries = page.locator("figure .legend li").all()
    colours = {
        (each.locator("bdi").inner_text().split(":")[0], each.locator("span").get_attribute("style"))
        for each in entries
    }
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours}) == 2


def test_a_png_tells_apart_names_in_any_script(compare):
    def picture(name):
        run = compare(lambda body: "x", agents="direct", model=["a", name], report=True)
        return (run.folder / "charts/accuracy-and-cost.png").read_bytes()

    assert picture("模型") != picture("大小")


def test_the_page_says_whose_price_is_which_and_names_the_judge(compare, browse):
    given = {"model": ["big", "small"], "price": ["big=9,9", "small=1,2", "umpire=1,1"], "judge": "umpire"}
    tasks = [{"question": "Why?", "rubric": "It gives a reason."}]
    notes = page_of_one(
        compare, browse, lambda body: "Verdict: pass", "", agents="direct", tasks=tasks, **given
    ).locator("#notes")
    expect(notes).to_contain_text(re.compile(r"big: \$9 in.*small: \$1 in"))
    expect(notes).to_contain_text("model-judged, by umpire")


def test_the_first_screen_names_the_agents_that_a_race_dropped(compare, browse):
    script = by_role(direct="x", cot="Answer: y", react="Action: Finish[x]")
    page = page_of_one(compare, browse, script, "", agents="direct,cot,react", tasks=many_tasks(30), race=True)
    expect(page.locator("#verdict")).to_contain_text(re.compile("Dropped from the race.*: cot"))


def test_a_gap_is_rounded_alike_in_the_verdict_and_the_table_and_one_point_is_singular(compare, browse):
    def gap_with_one_wrong_of(count):
        script = by_role(direct="x", cot=lambda body: "Answer: y" if "Question 0?" in last(body) else "Answer: x")
        page = page_of_one(compare, browse, script, "", agents="direct,cot", tasks=many_tasks(count))
        said = re.search(r"the gap is (\S+ points?)", page.locator("#verdict").text_content())[1]
        return said, page.locator("table", has_text="points of accuracy").locator("td").nth(1).text_content().split()[0]

    assert gap_with_one_wrong_of(8) in (("12.5 points", "−12.5"), ("12 points", "−12"))
    assert gap_with_one_wrong_of(100) == ("1 point", "−1")


def test_a_diff_says_how_a_docstring_changed_and_why_a_task_flipped_between_two_like_answers(compare, cli, browse):
    def run(docstring, order):
        refunded = []

        def refund(id: str):
            refunded.append(id)

        refund.__doc__ = docstring
        tool = planfirst.tool(reset=refunded.clear, state=lambda: {"refunded": refunded})(refund)
        tasks = [{"id": "q1", "question": "Refund O1.", "expected state": {"refunded": ["O1"]}}]
        script = in_turn(f"Action: refund[{order}]", "Action: Finish[Done.]")
        return compare(script, agents="react", tasks=tasks, tools=[tool], read_only=None).folder

    cli("diff", run("Pays an order back.", "O1"), run("Pays back.", "O2"), "--page", "diff.html")
    page = browse("diff.html")
    expect(page.locator("#setup")).to_contain_text('from "Pays an order back." to "Pays back."')
    expect(rows(page)).to_contain_text('the state {"refunded": ["O1"]}')
    row = page.locator("#results tr", has_text="Refund O1.")
    expect(row).to_contain_text(re.compile(r"refund\[O2\] \(.*refunded"))
    row.get_by_role("link").click()
    expect(page.locator("#task .outcome")).to_have_text(["✓ Done.", "✗ Done."])


def test_a_large_diff_keeps_what_flipped_and_shows_each_beside_its_base(compare, cli, browse, monkeypatch):
    monkeypatch.setattr(traces, "MOST_TRACES", 4)
    tasks = [{"id": f"t{n}", "question": f"Question {min(n, 5)}?", "answer": "x"} for n in range(7)]  # one stands twice
    base = compare(by_role(direct="x", cot="Answer: y"), agents="direct,cot", tasks=tasks)
    flipping = by_role(direct="x", cot=lambda body: "Answer: x" if "Question 5" in last(body) else "Answer: y")
    new = compare(flipping, agents="direct,cot", tasks=tasks)
    cli("diff", base.folder, new.folder, "--page", "diff.html")
    page = browse("diff.html")
    flipped = sorted(planfirst.diff(base.folder, new.folder).flipped()["new_task_id"])
    assert (
        sorted(text.split()[0] for text in rows(page).locator(".note").all_text_contents()) == flipped == ["t5", "t6"]
    )
    page = browse("diff.html", "#agent=direct")
    expect(rows(page).first).to_contain_text("Question 5?")
    rows(page).nth(1).get_by_role("link").click()
    expect(page.locator("#task article .event.model")).to_have_count(2)
    assert [each.input_value() for each in page.locator("#task article select").all()] == [
        "base: direct",
        "new: direct",
    ]


def test_a_tunings_page_gives_each_choice_and_leads_to_the_tasks_on_which_the_two_differ(browse, server):
    server.script = model(with_a_learnt_example)
    Path("tools.py").write_text(TOOLS)
    tasks = write_tasks(*((f"What is the cost of item{n}?", str(n)) for n in range(101, 149)))
    given = {"tasks": tasks, "tools": "tools.py", "model": "scripted", "base_url": server.url, "faults": "none"}
    choice = planfirst.tune(**given, agents="react", episodes=100, out="tuned").choices["react"]
    page = browse("tuned/tuning.html", ready="h1", viewport=PHONE)
    expect(page.locator("h1")).to_have_text("react: Use the tuned one: it is shown to be more accurate.")
    view = page.get_by_role("link", name="See the tasks").get_attribute("href").removeprefix("report.html")
    gained = round(24 * choice.proof.gap.value)
    expect(browse("tuned/report.html", view).locator("#list .count")).to_contain_text(f"react-tuned on {gained}.")

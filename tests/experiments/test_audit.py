"""An audit's findings and advice, on traffic whose truth is known."""

import json
import re
import shlex
from itertools import count

import pytest

import planfirst
from planfirst.errors import InputError
from planfirst.experiments.audit.savings import Range
from planfirst.experiments.audit.wording import spending
from tests.conftest import ROOT
from tests.scripted import atlas_reader
from tests.traces.logs import LONG_RULES, Log, definition, order_chain, save, shop_log

NOTHING = Range(0, 0)


def long_chain(number, steps=7):
    return [(f"get_{step}", {"id": f"K{number}-{step}"}, {"next": f"K{number}-{step + 1}"}) for step in range(steps)]


def chatter(log, conversations=4, **given):
    """Three turns each, with one tool call among them."""
    for number in range(conversations):
        history = log.turn(f"Hello, I am c{number}@example.com.", **given)
        history = log.turn("Who am I?", order_chain(number)[0], history=history, **given)
        log.turn("Thanks.", history=history, **given)
    return log


def test_dollars_are_the_providers_and_the_sources_add_up_to_them():
    log = shop_log(system=LONG_RULES, tools=[definition("get_order")])
    audit = log.audit(price="2,10,0.5")
    input, output, cached = log.billed("prompt_tokens"), log.billed("completion_tokens"), audit.totals.cached_tokens
    assert input / 2 < cached < input
    assert audit.totals.cost_usd == pytest.approx((2 * (input - cached) + 0.5 * cached + 10 * output) / 1e6)
    sources = {source.name: source for source in audit.findings.sources}
    assert sum(source.cost_usd for source in sources.values()) == pytest.approx(audit.totals.cost_usd)
    assert sum(source.tokens for source in sources.values()) == pytest.approx(input + output, abs=4)
    assert sources["instructions"].tokens > 0.9 * input


def test_a_model_with_no_price_has_no_dollars_until_one_is_given():
    log = chatter(Log(model="our-own-model"))
    audit = log.audit()
    assert (audit.totals.cost_usd, audit.savings["plan"].cost_usd) == (None, None)
    assert log.audit(price_as="openai/gpt-4.1-mini").totals.cost_usd == chatter(Log()).audit().totals.cost_usd > 0


def test_another_models_saving_holds_its_price_for_the_same_calls():
    dear, cheap = (chatter(Log(model=model), system=LONG_RULES) for model in ("gpt-4.1", "gpt-4.1-mini"))
    truth = dear.audit().totals.cost_usd - cheap.audit().totals.cost_usd
    audit = dear.audit(price_as="openai/gpt-4.1-mini")
    saved = audit.savings["model"].cost_usd
    assert saved.low < truth < saved.high
    assert "--model gpt-4.1,openai/gpt-4.1-mini" in audit.command


def test_a_timestamp_in_the_system_prompt_is_named_and_priced():
    seconds = count(10)
    stamped = chatter(Log(), system=lambda: f"It is now 2026-03-01 09:15:{next(seconds)}.\n{LONG_RULES}").audit()
    mended = chatter(Log(), system=f"It is now 2026-03-01 09:15:00.\n{LONG_RULES}").audit()
    (miss,) = stamped.findings.cache.misses
    assert (stamped.totals.conversations, miss.cause, miss.before[-3:], miss.after[-3:]) == (4, "time", "10.", "11.")
    assert (stamped.findings.advice.action, stamped.findings.advice.change) == ("try", "cache")
    saved, truth = stamped.savings["cache"].cost_usd, stamped.totals.cost_usd - mended.totals.cost_usd
    assert saved.low < truth == pytest.approx(saved.high, rel=0.03)
    assert mended.savings["cache"].share.high < 0.03


def test_tools_that_change_their_order_break_the_cache():
    tools, flips = [definition("a"), definition("b"), definition("c")], count()

    def shuffled():
        return [definition(f"d{next(flips)}"), *tools]

    assert chatter(Log(), system=LONG_RULES, tools=shuffled).audit().findings.cache.misses[0].cause == "tools"


def test_prompts_too_short_for_a_cache_promise_no_saving_from_one():
    assert shop_log().audit().savings["cache"].share == NOTHING


def test_talk_with_few_tools_is_told_not_to_switch():
    audit = chatter(Log(), 20, system=LONG_RULES, tools=[definition("get_customer")]).audit()
    assert audit.advice.startswith("Do not switch")
    assert audit.savings["plan"].model_calls_share.high == 0


def test_long_chains_of_references_are_told_to_plan():
    log = Log(caches=False, model="our-own-model")
    for number in range(20):
        log.turn(f"Follow K{number}-0.", *long_chain(number), system=LONG_RULES)
    audit = log.audit()
    assert (audit.findings.advice.action, audit.savings["plan"].model_calls_share.high) == ("try", 0.75)
    assert audit.findings.advice.change in ("plan", "script")
    assert audit.savings["parallel"].share == NOTHING
    assert not re.search(r"(?i)accura|correct", audit.json())


def test_an_agent_that_feels_its_way_is_not_promised_a_saving_from_a_plan():
    log = Log(caches=False)
    for number in range(12):
        rounds = [(f"edit_{n}", {"code": f"def step{n}(): return other{n}({number})"}, "1 failed") for n in range(7)]
        log.turn(f"Mend test {number}.", *rounds, system=LONG_RULES)
    assert log.audit().savings["plan"].share.low < 0


def test_a_few_turns_are_too_few_for_advice():
    log = Log(caches=False)
    log.turn("Follow K0-0.", *long_chain(0), system=LONG_RULES)
    audit = log.audit()
    assert audit.findings.advice.action == "record_more"
    assert audit.savings["plan"].share.low > 0.25


@pytest.mark.parametrize(("tool", "at_least"), [("get_order", 0.6), ("cancel_order", 0)])
def test_parallel_calls_save_what_a_loop_that_makes_them_saves(tool, at_least):
    made = [(tool, {"id": f"A-{number}"}, {"status": "sent"}) for number in range(11, 15)]
    serial, parallel = Log(), Log()
    serial.turn("What of A-11, A-12, A-13 and A-14?", *made, system=LONG_RULES)
    parallel.turn("What of A-11, A-12, A-13 and A-14?", made, system=LONG_RULES)
    saving = serial.audit().savings["parallel"]
    assert saving.model_calls_share == Range(at_least, 0.6)
    truth = parallel.billed("prompt_tokens") + serial.billed("completion_tokens")
    assert saving.tokens_after.low == pytest.approx(truth, rel=0.02)
    assert saving.waiting_share.high == pytest.approx(9 / 14, abs=0.01)
    assert parallel.audit().savings["parallel"].share == NOTHING


def test_dropping_unused_tools_saves_about_their_size():
    used = [definition(name) for name, _, _ in order_chain(0)]
    unused = [definition(f"spare_{number}", "It does a thing that nobody asks for. " * 10) for number in range(5)]
    heavy, light = shop_log(100, tools=used + unused), shop_log(100, tools=used)
    audit = heavy.audit()
    assert audit.findings.unused_tools == [f"spare_{number}" for number in range(5)]
    truth = light.billed("prompt_tokens") + light.billed("completion_tokens")
    assert audit.savings["tools"].tokens_after.low <= truth <= audit.savings["tools"].tokens_after.high


def test_hiding_old_results_saves_tokens_but_can_cost_dollars_under_a_cache():
    log = Log()
    log.turn("Read them.", *((name, given, "A long page. " * 400) for name, given, _ in long_chain(0, steps=8)))
    saving = log.audit().savings["results"]
    assert saving.tokens_share.high == pytest.approx(15 / 36, abs=0.03)
    assert saving.cost_share.low < 0


def test_failures_and_repeats_are_counted_and_the_faults_are_ones_that_a_run_takes(compare):
    log = Log()
    for result in ["Error: timed out", "Error: no such order", *["sent"] * 7, "Error: 1 validation error for get"]:
        log.turn("Where is it?", ("get_order", {"id": 1}, result))
    again = ("get_stock", {"id": 1}, "3")
    log.turn("Buy one.", again, again, ("buy", {"id": 1}, "ok"), again)
    found = log.audit().findings
    assert {tool.name: (tool.real_failures, tool.repeats) for tool in found.tools} == {
        "get_order": (2, 0),
        "get_stock": (0, 1),
        "buy": (0, 0),
    }
    assert found.faults == ["error@0.1:tools=get_order", "timeout@0.1:tools=get_order"]

    def get_order(id: int) -> str:
        return "sent"

    run = compare(agents="tool-calling", tools=[get_order], faults=",".join(["none", *found.faults]))
    assert len(run.summary()) == 3


@pytest.mark.parametrize("usage", [{}, {"gen_ai.usage.input_tokens": 900}])
def test_bare_spans_say_nothing_of_savings_or_of_tools(cli, usage):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"} | usage
    attributes["gen_ai.tool.definitions"] = json.dumps([definition("get_order")])
    file = save({"trace_id": f"t{n}", "span_id": f"s{n}", "attributes": attributes} for n in range(200))
    found = planfirst.audit(file).findings
    assert (found.advice.action, found.advice.ceiling, found.savings) == ("record_content", None, [])
    assert (found.totals.tool_calls, found.unused_tools) == (None, [])
    assert "Record the messages" in cli("audit", file, "--page=audit.html").out


def test_savings_are_of_a_bill_that_covers_the_calls_with_no_usage():
    log = shop_log(system=LONG_RULES)
    whole = log.audit()
    for record in log.records[2:]:
        del record["response"]["usage"]
    audit = log.audit()
    assert audit.totals.cost_usd < audit.findings.whole_cost_usd == pytest.approx(whole.totals.cost_usd, rel=0.15)
    assert audit.savings["cache"].cost_share.high < 0.05
    assert "with the calls that have no counts" in spending(audit.findings)


def test_a_what_if_ignores_what_the_server_charged():
    log = chatter(Log(model="our-own-model"))
    listed = log.audit(price_as="openai/gpt-4.1").totals.cost_usd
    for record in log.records:
        record["response"]["usage"]["cost"] = 0.5
    assert (log.audit().totals.cost_usd, log.audit(price_as="openai/gpt-4.1").totals.cost_usd) == (8, listed)


def test_hits_that_were_not_recorded_may_have_been_there():
    log = shop_log(20, system=LONG_RULES)
    known = log.audit().savings["plan"].cost_share
    for record in log.records:
        del record["response"]["usage"]["prompt_tokens_details"]
    audit = log.audit()
    assert (audit.findings.cache.read_tokens, audit.savings["cache"].cost_share.low) == (None, 0)
    assert audit.savings["plan"].cost_share.low == pytest.approx(known.low, abs=0.1)


def test_no_secret_of_the_environment_is_shown(monkeypatch):
    key, seconds = "sk-live-Q7vXk29dLmP04zRtYw8nB", count(10)
    monkeypatch.setenv("OPENAI_API_KEY", key)
    log = Log()
    failing = ("get", {"key": key}, f"Error: {key} has expired")
    log.turn(
        f"Use {key}", failing, system=lambda: f"Your key is {key}, and the time is 09:{next(seconds)}. {LONG_RULES}"
    )
    audit = log.audit()
    assert "has expired" in audit.json()
    assert key[-8:] not in audit.json() + audit.html()


@pytest.fixture
def atlas_run(compare):
    agents = "rewoo,react,tool-calling"
    return compare(atlas_reader(), tasks="atlas", limit=12, seed=0, agents=agents, faults="none,no-evidence")


@pytest.mark.parametrize("agent", [None, "react"])
def test_a_run_of_our_own_gives_its_loops_counts(atlas_run, agent):
    rows = atlas_run.episodes()
    rows = rows[(rows["agent"] == (agent or "tool-calling")) & (rows["fault"] == "none")]
    totals = planfirst.audit(atlas_run.folder, agent=agent).totals
    for name in ("model_calls", "tool_calls", "input_tokens", "output_tokens"):
        assert getattr(totals, name) == rows[name].sum()
    assert totals.conversations == totals.turns == 12


def test_an_agent_that_plans_already_is_refused(atlas_run):
    with pytest.raises(InputError, match="rewoo is not one"):
        planfirst.audit(atlas_run.folder, agent="rewoo")


def test_the_command_that_tests_the_advice_runs(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    command = chatter(Log(), tools=[definition("get_customer")]).audit().command
    done = cli(*shlex.split(command)[1:], "--no-report")
    assert done.code == 0, done.err
    assert {body["model"] for body in server.requests} == {"gpt-4.1-mini"}


def test_the_terminal_shows_one_screen_and_ends_with_what_to_try(cli, data, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    lines = cli("audit", data / "traces/messages/sft_test.jsonl", "--price-as=openai/gpt-4.1-mini").out.splitlines()
    assert len(lines) <= 45
    assert lines[0].startswith("Read 1 file") and lines[-1].startswith("planfirst ")


def test_json_is_all_that_is_printed(cli):
    log = shop_log()
    totals = json.loads(cli("audit", log.save(), "--format=json", "--page=audit.html").out)["totals"]
    assert totals["input_tokens"] == log.billed("prompt_tokens")
    assert totals.keys() >= {"conversations", "model_calls", "tool_calls", "cached_tokens", "output_tokens", "cost_usd"}


def test_users_text_stays_text_in_the_terminal_and_in_commands(cli):
    log = Log(model="m; touch owned")
    log.turn("Hi", ("[bold]x\x1b[2J $(id)", {}, "Error: no"), ("get", {}, "Error: no"))
    out = cli("audit", log.save()).out
    assert "[bold]x" in out and "\x1b" not in out
    assert "--faults none,error@1:tools=get\n" in out and "touch" not in out.splitlines()[-1]


def test_the_example_traces_give_an_audit_with_no_download(cli):
    done = cli("audit", ROOT / "examples/traces")
    assert (done.code, "Skipped" in done.out, "get_order" in done.out) == (0, False, True)

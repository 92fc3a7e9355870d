import asyncio
import contextlib
import io
import random
import time

import pytest

import planfirst
from planfirst.experiments.analysis.costs import Pricing, costs
from planfirst.experiments.analysis.tokens import trace_tokens
from planfirst.messages import Reply, Usage, say
from planfirst.models import limits
from planfirst.models.caching import cache_rules
from planfirst.models.prices import Price, Rates, listed_price, prices_of
from planfirst.trace import ModelCall
from tests.conftest import many_tasks
from tests.scripted import RESET, Raw, atlas_reader, by_role, completion, error, in_turn, last, tokens


def test_the_bill_counts_cached_tokens_at_their_own_rate(compare):
    reply = completion("x", usage=tokens(1000, 1, prompt_tokens_details={"cached_tokens": 800}))
    row = compare(in_turn(reply), agents="direct", price="1,0,0.10").episodes().iloc[0]
    assert (row["input_tokens"], row["cached_tokens"]) == (1000, 800)
    assert (row["cost_usd"], row["cost_uncached_usd"]) == pytest.approx((0.00028, 0.001))


def test_an_unknown_price_is_unknown_and_any_run_can_be_repriced(compare):
    run = compare(in_turn(completion("x", usage=tokens(1000, 100))), agents="direct")
    assert run.episodes()["cost_usd"].isna().all()
    repriced = planfirst.load(run.folder, price_as="openai/gpt-4o-mini").episodes()
    assert repriced["cost_usd"][0] == pytest.approx(1000 * 0.15e-6 + 100 * 0.6e-6)
    with pytest.raises(planfirst.InputError, match="No price is known"):
        planfirst.load(run.folder, price_as="openai/no-such-thing")


def test_listed_prices_follow_tiers_and_are_not_guessed_for_a_server_of_your_own():
    sonnet = listed_price("anthropic/claude-sonnet-4-5")
    assert (sonnet.cost(100_000, 0), sonnet.cost(300_000, 0)) == pytest.approx((0.3, 1.8))
    assert listed_price("ollama/gpt-4o-mini") is None


def test_among_several_models_a_bare_price_is_for_those_with_none():
    prices = prices_of(["openai/gpt-4o", "mine", "yours"], "0.01,0.02; yours=3,4")
    assert [price.tiers[0].input for price in prices.values()] == [2.5, 0.01, 3]
    with pytest.raises(planfirst.InputError, match="which one is meant"):
        prices_of(["openai/gpt-4o", "openai/gpt-4o-mini"], "1,2")


def test_a_cost_that_is_unknown_for_some_tasks_is_unknown_for_all(compare):
    def planner(body):
        return "#E1 = LLM[x]" if "1?" in last(body) else "#E1 = Calculator[1]"

    script = by_role(planner=planner, worker="w", solver="x")
    run = compare(script, tasks=many_tasks(2), agents="rewoo:worker=other", price={"scripted": (1, 2)})
    assert run.episodes()["cost_usd"].count() == 1
    assert run.summary()["usd_per_1000"].isna().all()


def test_a_runs_budget_and_price_stand_until_others_are_given(compare, server):
    given = {"tasks": many_tasks(50), "agents": "direct", "max_tokens": 100, "out": "run"}
    compare(in_turn(completion("x", usage=tokens(1, 100))), price="0,1000", budget=0.35, **given)
    assert "$0.35 is used up" in compare(**given).stopped
    assert len(server.requests) == 3


def test_a_call_that_an_agent_stops_waiting_for_is_still_charged(compare, server):
    async def impatient(episode):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(episode.ask("x"), 0.01)
        return "x"

    server.delay = 0.1
    assert compare(agents=[impatient]).episodes()["input_tokens"][0] == server.billed("prompt_tokens") > 0


def test_the_warm_cache_serves_the_fixed_prefix_and_the_episodes_own_history():
    fixed, question = say("system", instructions="i"), say("user", question="q")
    turn = (say("assistant", history="h"), say("user", observation="o"))

    def call(start, messages, weights):
        return ModelCall(start, (), start, "react", "m", messages, weights, Reply("", Usage(sum(weights), 0), 1.0))

    calls = [
        call(0, (fixed, question), (0, 900, 200)),
        call(1, (fixed, question, *turn), (0, 900, 200, 100, 300)),
        call(2, (fixed, question, *turn, *turn), (0, 900, 200, 100, 300, 100, 300)),
    ]
    traced = list(trace_tokens(calls))
    assert [item.cacheable for item in traced] == [900, 1100, 1500]
    assert (traced[2].sources["history"], traced[2].sources["observation"]) == (500, 300)
    price = Price("test", (Rates(1e6, 0, 1e5, 1.25e6),))
    # The first call is under the shortest prefix; 1,500 tokens are written to the cache in all.
    assert costs(traced, {"m": Pricing(price, cache_rules("m"))})["cost_warm_usd"] == pytest.approx(
        1100 + 510 + 550 + 1500 * 0.25
    )


def test_calls_made_side_by_side_cannot_read_each_others_cache():
    messages, reply = (say("user", question="q"),), Reply("", Usage(2000, 0), 1.0)
    calls = [ModelCall(id, (), start, "cot", "m", messages, (0, 2000), reply) for id, start in enumerate((0, 0.5, 1))]
    assert [item.cacheable for item in trace_tokens(calls)] == [0, 0, 2000]


def test_totals_equal_the_servers_ledger_at_64_calls_in_flight(compare, server):
    sizes, full = random.Random(0), asyncio.Event()
    roles = by_role(planner="#E1 = LLM[a]\n#E2 = LLM[b]\n#E3 = LLM[b]", worker="w", solver="x", react="Finish[x]")

    async def script(body):
        if server.in_flight == 64:
            full.set()
        await full.wait()
        usage = tokens(sizes.randint(50, 900), sizes.randint(1, 90), cached_tokens=sizes.randint(0, 50))
        return completion(roles(body), usage=usage)

    run = compare(script, tasks=many_tasks(100), agents="react,rewoo", concurrency=64, price="1,2")
    rows, spending = run.episodes(), run._results.spending
    assert server.most_in_flight == 64
    assert set(rows.loc[rows["agent"] == "rewoo", "model_calls"]) == {5}
    assert rows["input_tokens"].sum() == spending.input_tokens == server.billed("prompt_tokens")
    assert rows["output_tokens"].sum() == spending.output_tokens == server.billed("completion_tokens")
    assert rows["cached_tokens"].sum() == server.billed("cached_tokens")
    assert rows["cost_usd"].sum() == pytest.approx(spending.dollars)


def test_a_shared_call_is_sent_once_and_charged_to_each_episode(compare, server):
    server.delay = 0.01
    rows = compare(
        by_role(planner="#E1 = Calculator[1]", solver="x"),
        agents="rewoo",
        faults="none,no-evidence",
        tools="calculator",
    ).episodes()
    assert (list(rows["model_calls"]), len(server.requests)) == ([2, 2], 3)


def test_a_failed_attempt_that_was_billed_counts_as_spent(compare, server):
    run = compare(in_turn(Raw({"choices": [], "usage": tokens(70, 0)}), "x"), agents="direct")
    assert run._results.spending.input_tokens == server.billed("prompt_tokens")


@pytest.mark.parametrize("concurrency", [1, 64])
def test_the_budget_is_never_passed_and_is_used_up(compare, server, concurrency):
    def most_expensive(body):
        return completion("x", usage=tokens(len(str(body["messages"])) // 2, body["max_tokens"]))

    given = {"tasks": many_tasks(200), "agents": "direct", "price": "100,100", "max_tokens": 100, "out": "run"}
    for budget in (0.5, 1):
        run = compare(most_expensive, budget=budget, concurrency=concurrency, **given)
        spent = (server.billed("prompt_tokens") + server.billed("completion_tokens")) / 1e4
        assert budget - 0.03 < spent <= budget
        assert spent == pytest.approx(run._results.spending.dollars)
        assert "Raise --budget" in run.stopped


def test_the_command_to_continue_has_the_flag_that_the_reason_calls_for(cli, server):
    flags = ["compare", "--model=m", f"--base-url={server.url}", "--agents=direct", "--price=1000,1000"]
    assert cli(*flags, "--budget=0.01").err.endswith(" --budget DOLLARS\n")
    server.script = in_turn(error(404, "No such route."))
    assert cli(*flags).err.endswith(" --base-url URL\n")
    server.script = in_turn(error(402, "Raise --budget, and the base URL."))
    assert cli(*flags, "--out=run").err.endswith("--out run\n")


def test_an_unanswered_attempt_stays_counted_against_the_budget(compare, server):
    given = {"agents": "direct", "price": "0,1000", "max_tokens": 100, "budget": 0.35, "out": "run"}
    given["service_tier"] = "default"  # or room is kept for the priority tier
    run = compare(in_turn(RESET), **given)
    assert (len(server.requests), run._results.spending.possibly_billed) == (3, pytest.approx(0.3))
    assert "budget" in compare(in_turn("x"), **given).stopped
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("given", "message"), [({}, "needs a price"), ({"price": "1,1", "max_tokens": 0}, "output cap")]
)
def test_a_budget_that_could_not_hold_is_refused(compare, given, message):
    with pytest.raises(planfirst.InputError, match=message):
        compare(budget=1, **given)


def test_the_forecast_holds_the_real_figures_and_calls_nothing(compare, server):
    given = {"tasks": "atlas", "limit": 30, "faults": "none,no-evidence", "price": "1,4", "out": "run"}
    forecast = compare(atlas_reader(), dry_run=True, **given).set_index("agent")
    assert server.requests == []
    rows = compare(**given).episodes().assign(tokens=lambda rows: rows["input_tokens"] + rows["output_tokens"])
    for name, column in [("calls", "model_calls"), ("tokens", "tokens"), ("usd", "cost_usd")]:
        real = rows.groupby("agent")[column].sum()
        assert real.between(forecast[f"{name}_low"], forecast[f"{name}_high"]).all()
    assert compare(dry_run=True, **given).empty


@pytest.mark.parametrize(
    ("typed", "flags", "code"), [("n\n", [], 2), ("", [], 2), ("y\n", [], 0), ("", ["--budget", 999], 0)]
)
def test_an_expensive_run_with_no_budget_asks_first_at_a_terminal(cli, server, monkeypatch, typed, flags, code):
    terminal = io.StringIO(typed)
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    done = cli("compare", "--model", "m", "--base-url", server.url, "--agents", "direct", "--price", "900,900", *flags)
    assert (done.code, bool(server.requests), "Go on?" in done.err) == (code, code == 0, not flags)


def most_in_any_window(times, seconds):
    return max(sum(start <= time < start + seconds for time in times) for start in times)


@pytest.fixture
def short_minute(monkeypatch):
    monkeypatch.setattr(limits, "MINUTE", 0.2)


def test_the_pace_holds_requests_and_tokens_in_order(short_minute):
    async def admit_all(pace, tokens):
        return [use.time for use in await asyncio.gather(*(pace.admit(tokens) for _ in range(9)))]

    for pace, weight in [(limits.Pace(3), 0), (limits.Pace(None, 1000), 300)]:
        times = asyncio.run(admit_all(pace, weight))
        assert times == sorted(times)
        assert most_in_any_window(times, 0.19) <= 3


@pytest.mark.parametrize("limit", [{"rpm": 2}, {"tpm": 500}, {"tool_rpm": "calculator=2"}])
def test_each_rate_flag_spreads_the_run_out(compare, short_minute, limit):
    async def agent(episode):
        await episode.call("Calculator", episode.question.split()[1])
        return await episode.ask("x")

    script = in_turn(completion("x", usage=tokens(100, 100)))
    started = time.monotonic()
    run = compare(script, tasks=many_tasks(7), agents=[agent], tools="calculator", max_tokens=100, **limit)
    assert time.monotonic() - started >= 0.6
    assert run.summary()["accuracy"][0] == 1

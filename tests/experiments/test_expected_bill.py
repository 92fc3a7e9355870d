"""The bill as providers really make it: service tiers, their own charges, and prompt caches that sometimes miss."""

import gzip
import json

import pytest

import planfirst
from planfirst.experiments.analysis.costs import CacheEstimate, CostParts
from planfirst.experiments.setup.settings import read_settings
from planfirst.messages import Message, NativeCall, Request, say
from planfirst.models.caching import cache_rules
from planfirst.runtime.models import read_models
from tests.conftest import many_tasks, notes, write_tasks
from tests.scripted import Raw, completion, in_turn, last, tokens


def in_tier(tier, usage):
    return Raw(completion("x", usage=usage).body | {"service_tier": tier})


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(("tier", "factor"), [("default", 1), ("flex", 0.5), ("priority", 2), ("fast", 2)])
def test_a_call_is_priced_in_the_tier_that_its_reply_names(compare, api, tier, factor):
    script = in_turn(in_tier(tier, tokens(1000, 100)))
    standard = compare(in_turn(completion("x", usage=tokens(1000, 100))), agents="direct", model="openai/gpt-6-luna")
    row = compare(script, agents="direct", model="openai/gpt-6-luna", api=api).episodes().iloc[0]
    for column in ("cost_usd", "cost_uncached_usd", "cost_expected_usd"):
        assert row[column] == pytest.approx(factor * standard.episodes()[column][0])
    assert row["service_tier"] == tier


@pytest.mark.parametrize("concurrency", [1, 64])
@pytest.mark.parametrize(
    ("asked", "served", "factor"),
    [(None, "priority", 2), ("priority", "priority", 2), ("flex", "flex", 0.5), ("flex", "default", 1)],
)
def test_a_budget_holds_under_any_tier(compare, server, concurrency, asked, served, factor):
    given = {"tasks": many_tasks(200), "agents": "direct", "price": "0,100", "max_tokens": 100, "budget": 0.5}
    compare(in_turn(in_tier(served, tokens(10, 100))), service_tier=asked, concurrency=concurrency, **given)
    assert 0.47 < factor * server.billed("completion_tokens") / 1e4 <= 0.5


def test_input_that_misses_the_cache_pays_for_being_written_to_it():
    # A dollar of input, all cacheable, where a read costs 0.1 times as much and a write 1.25 times.
    parts = CostParts(uncached=1, saving=0.9, write_premium=0.25, premium_on_cacheable=0.25)
    cache = CacheEstimate(hit_rate=0.8, write_rate=1, source="assumed")
    assert parts.expected(cache) == pytest.approx(0.8 * 0.1 + 0.2 * 1.25)


def test_flex_is_asked_for_waited_for_and_not_timed(compare, server):
    run = compare(in_turn(in_tier("flex", tokens(10, 1))), agents="direct,cot", service_tier="flex", price="1,1")
    assert server.sent[0]["service_tier"] == "flex"
    assert run.summary()["latency_median_s"].isna().all()
    assert "a run without the flex tier" in run.verdict(max_latency=5)
    settings = read_settings({"service_tier": "flex"})
    assert read_models(["openai/m"], settings)["openai/m"].request_timeout == 900


@pytest.mark.parametrize(
    ("charge", "bill"),
    [
        ({"cost": 0.003}, 0.003),
        ({"cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.002}}, 0.0021),
        ({"cost": 0.003, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.002}}, 0.003),
        ({"cost": "much"}, 0.001),
    ],
)
def test_openrouters_charge_is_the_bill(compare, charge, bill):
    run = compare(in_turn(completion("x", usage=tokens(999, 1, **charge))), agents="direct", price="1,1")
    row = run.episodes().iloc[0]
    assert (row["cost_usd"], row["cost_expected_usd"], run._results.spending.dollars) == pytest.approx((bill,) * 3)


def test_a_budget_holds_when_the_charge_is_above_the_listed_price(compare, server):
    script = in_turn(completion("x", usage=tokens(1, 100, cost=0.018)))
    compare(script, tasks=many_tasks(99), agents="direct", price="0,100", max_tokens=100, budget=0.5, concurrency=64)
    assert 0.48 < server.billed("cost") <= 0.5


def test_a_server_that_ignores_the_cap_is_warned_of_and_reserved_for(compare, server):
    given = {"tasks": many_tasks(99), "agents": "direct", "price": "0,100", "max_tokens": 100, "concurrency": 64}
    with pytest.warns(UserWarning, match="ignores the output cap: it wrote 1,200 tokens"):
        run = compare(in_turn(completion("x", usage=tokens(10, 1200))), budget=0.5, **given)
    assert server.billed("completion_tokens") / 1e4 == pytest.approx(0.48)
    assert "ignores the output cap" in notes(run)


@pytest.mark.parametrize(
    ("shortest", "models"),
    [
        (4096, "claude-haiku-4-5 anthropic/claude-haiku-4.5 claude-opus-4-5-20251101 claude-opus-4-6"),
        (4096, "gemini-3.1-pro-preview google/gemini-3.5-flash gemini-3.6-flash"),
        (2048, "claude-opus-4-7"),
        (1024, "claude-sonnet-4-6 claude-sonnet-5 anthropic/claude-opus-4.8 gpt-6-luna"),
        (512, "claude-haiku-5-5 anthropic/claude-sonnet-5.5 claude-opus-5-5 claude-opus-5"),
    ],
)
def test_the_shortest_cached_prefix_is_the_models_own(shortest, models):
    for model in models.split():
        rules = cache_rules(f"openrouter/{model}" if "/" in model else model)
        assert (model, rules.shortest_prefix, rules.prefix_is_assumed) == (model, shortest, False)


def asking(fixed_words, other_words=0):
    """An agent of one call, most of which is a fixed prefix."""

    async def agent(episode):
        messages = say("system", instructions="word " * fixed_words), say("user", question=episode.question)
        padding = say("user", observation="word " * other_words)
        return (await episode.send(Request((*messages, padding)), "agent")).text

    agent.__name__ = f"words_{fixed_words}_{other_words}"
    return agent


def billing_words(hits=lambda body: None):
    def script(body):
        fixed, total = body["messages"][0]["content"].count("word"), str(body["messages"]).count("word")
        cached = {} if hits(body) is None else {"cached_tokens": fixed * hits(body)}
        return completion("x", usage=tokens(total, 1, **cached))

    return script


def test_a_prefix_that_is_too_short_for_haiku_is_not_priced_as_cached(compare):
    run = compare(billing_words(), agents=[asking(3000)])
    haiku, sonnet = (
        planfirst.load(run.folder, price_as=f"anthropic/claude-{name}").episodes().iloc[0]
        for name in ("haiku-4-5", "sonnet-4-6")
    )
    assert haiku["cost_warm_usd"] == haiku["cost_expected_usd"] == haiku["cost_uncached_usd"]
    assert sonnet["cost_warm_usd"] < sonnet["cost_expected_usd"] < 0.25 * sonnet["cost_uncached_usd"]


def test_an_unknown_models_cache_is_labelled_as_assumed(compare):
    run = compare(billing_words(), agents=[asking(2000)], price="1,0,0")
    assert "reads 50% of the cacheable input from the cache (assumed" in notes(run)
    assert "under 1,024 tokens (assumed)" in notes(run)
    assert run.episodes()["cost_expected_usd"][0] == pytest.approx(0.001, rel=0.01)


def test_the_hit_rate_is_pooled_so_that_the_luckier_agent_is_not_the_cheaper(compare):
    lucky, unlucky = asking(2000), asking(2000, 1)
    script = billing_words(lambda body: int("word" not in last(body)))
    run = compare(script, tasks=many_tasks(24), agents=[lucky, unlucky], price="1,0,0")
    summary = run.summary()
    assert list(summary["usd_per_1000"]) == pytest.approx([0, 2], abs=0.01)
    assert list(summary["usd_per_1000_expected"]) == pytest.approx([1, 1], rel=0.01)
    assert "reads 50% of the cacheable input from the cache (measured over all agents, on 32 calls)" in notes(run)


@pytest.mark.parametrize(("tasks", "rate"), [(12, "50% of the cacheable input from the cache (assumed"), (40, "100%")])
def test_the_cold_start_of_a_run_is_not_taken_for_its_hit_rate(compare, tasks, rate):
    asked = {}
    script = billing_words(lambda body: int(asked.setdefault(body["messages"][1]["content"], len(asked)) >= 2))
    run = compare(script, tasks=many_tasks(tasks), agents=[asking(2000)], price="1,0,0", concurrency=4)
    assert f"reads {rate}" in notes(run)


@pytest.mark.parametrize("hits", [(0, 0), (0, 1), (1, 0)])
def test_a_diff_does_not_take_luck_with_the_cache_for_a_change_in_cost(compare, hits):
    def run(hit):
        details = {"cached_tokens": 2000 * hit, "cache_write_tokens": 2000 * (1 - hit)}
        script = in_turn(completion("x", usage=tokens(2000, 1, prompt_tokens_details=details)))
        given = {"model": "openai/gpt-5.6", "api": "responses", "concurrency": 1}
        return compare(script, tasks=many_tasks(32), agents=[asking(2000)], **given)

    assert planfirst.diff(*map(run, hits), max_cost_rise=0).checks()["value"][0] == pytest.approx(1, abs=0.01)


def test_the_tier_that_happened_to_serve_an_agent_does_not_make_it_cheaper(compare):
    def script(body):
        return in_tier("flex" if "word" in last(body) else "default", tokens(1000, 1))

    run = compare(script, agents=[asking(1), asking(1, 1)], price="1,0", service_tier="flex")
    assert list(run.episodes()["cost_usd"]) == pytest.approx([0.001, 0.0005])
    assert list(run.episodes()["cost_expected_usd"]) == pytest.approx([0.00075] * 2)


@pytest.mark.parametrize(("price", "bill"), [("1,0,0.1", 0.0025), ("1,0,0.1,2", 0.004)])
def test_a_given_price_has_the_premium_for_cache_writes(compare, price, bill):
    script = in_turn(completion("x", usage=tokens(2000, 1, prompt_tokens_details={"cache_write_tokens": 2000})))
    run = compare(script, agents="direct", model="openai/gpt-5.6", api="responses", price=price)
    assert run.episodes()["cost_usd"][0] == pytest.approx(bill)


def test_a_prompt_that_is_never_repeated_pays_claude_no_premium(compare):
    run = compare(billing_words(), agents=[asking(10, 3000)])
    row = planfirst.load(run.folder, price_as="anthropic/claude-sonnet-4-6").episodes().iloc[0]
    assert row["cost_expected_usd"] == row["cost_uncached_usd"]


def test_the_verdict_uses_the_expected_bill_and_says_what_would_reverse_it(compare):
    agents = [asking(4000), asking(10, 1500)]
    run = compare(billing_words(), tasks=many_tasks(12), agents=agents, price="1,0,0", cache_hit_rate=0.9)
    assert "words_4000_0 is cheaper" in run.verdict()
    assert "With no cache, words_10_1500 would be the cheaper." in run.verdict()
    assert "no agent stays inside" in run.verdict(max_cost=1), "--max-cost is still the cost with no cache"
    cold = planfirst.load(run.folder, cache_hit_rate=0.2)
    assert "words_10_1500 is cheaper" in cold.verdict()
    assert "With a perfect cache, words_4000_0 would be the cheaper." in cold.verdict()


def test_from_gpt_5_6_a_cache_write_costs_a_quarter_more(compare):
    def bill(**details):
        script = in_turn(completion("x", usage=tokens(2000, 1, prompt_tokens_details=details)))
        return compare(script, agents="direct", model="openai/gpt-5.6", api="responses").episodes()["cost_usd"][0]

    assert bill(cache_write_tokens=2000) == pytest.approx(1.25 * bill(), rel=0.01)


RECORDED_MODELS = {
    "gemini-3-flash": "gemini/gemini-3-flash-preview",
    "gpt-4.1-mini": "openai/gpt-4.1-mini",
    "gpt-5-mini": "openai/gpt-5-mini",
    "gpt-5-nano": "openai/gpt-5-nano",
}
TOOL_DEFINITIONS = "word " * 2000  # about their size. The recordings do not hold them


def as_message(recorded):
    text = recorded["content"] or ""
    if recorded["role"] != "assistant":
        return say("user", observation=text)
    made = [NativeCall("id", call["name"], json.dumps(call["arguments"])) for call in recorded["tool_calls"] or ()]
    return Message("assistant", say("assistant", history=text).parts, tuple(made))


def is_paid_for(recorded):
    return recorded["role"] == "assistant" and recorded["usage"]


@pytest.mark.parametrize("name", RECORDED_MODELS)
def test_the_bills_of_recorded_conversations(compare, data, name):
    with gzip.open(data / f"tau2/recorded/{name}.jsonl.gz") as lines:
        conversations = {row["task_id"]: row["messages"] for row in map(json.loads, lines)}
    system = say("system", instructions=(data / "tau2/retail/policy.md").read_text() + TOOL_DEFINITIONS)

    async def replay(episode):
        messages = [system, say("user", question=episode.question)]
        for recorded in conversations[episode.question]:
            if is_paid_for(recorded):
                await episode.send(Request(tuple(messages)), "agent")
            messages.append(as_message(recorded))
        return "x"

    def script(body):
        conversation = conversations[body["messages"][1]["content"]]
        return completion("x", usage=conversation[len(body["messages"]) - 2]["usage"])

    model = RECORDED_MODELS[name]
    run = compare(script, tasks=write_tasks(*((id, "x") for id in conversations)), agents=[replay], model=model)
    recorded = [sum(message["cost"] for message in filter(is_paid_for, talk)) for talk in conversations.values()]
    rows = run.episodes().sort_values("task_id", key=lambda ids: ids.str[1:].astype(int))
    assert list(rows["cost_usd"]) == pytest.approx(recorded)
    by_default = planfirst.load(run.folder, price_as=model).episodes()  # a what-if ignores the run's own cache hits
    assert by_default["cost_expected_usd"].sum() == pytest.approx(sum(recorded), rel=0.15)
    assert rows["cost_expected_usd"].sum() == pytest.approx(sum(recorded), rel=0.05)
    assert rows["cost_uncached_usd"].sum() > 1.5 * sum(recorded)

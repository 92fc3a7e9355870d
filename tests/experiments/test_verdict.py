import pytest

from planfirst.experiments.analysis.causes import CAUSES
from planfirst.experiments.analysis.tokens import SOURCES
from tests.conftest import write_tasks
from tests.experiments.contests import agent, notices, priced_by_prompt
from tests.scripted import atlas_reader, error, in_turn


def test_a_clear_winner_its_cost_and_a_reversal_under_faults(contest):
    run = contest(40, agent("a", range(36), 300, needs_tool=True), agent("b", range(20)), faults="none,empty")
    assert run.verdict() == (
        "a (90%) is the most accurate on 40 tasks, ahead of b (50%) by 40 points (95% interval +22 to +54). "
        "b is cheaper: a uses 3.0× the tokens (interval 3.0× to 3.0×). "
        "Under empty (all tool calls come back empty), a scores 0% and b scores 50%, "
        "and b is ahead by 50 points (95% interval +31 to +64)."
    )
    assert list(run.differences()["clear"]) == [True, True]
    assert list(run.summary()["pareto"]) == [True, True, False, True]


def test_no_clear_difference_says_what_would_settle_it_and_which_is_cheaper(contest):
    verdict = contest(20, agent("a", range(12), 200), agent("b", range(3, 13)), price="1,1").verdict()
    assert "no clear difference in accuracy between a (60%) and b (50%)" in verdict
    assert "tasks would settle a gap of this size" in verdict
    assert "b is cheaper: a is expected to cost 2.0× as much (rough interval" in verdict


def test_more_comparisons_need_more_evidence(contest):
    pair = agent("a", range(16)), agent("b", range(10))
    assert "is the most accurate" in contest(20, *pair).verdict()
    assert "no clear difference" in contest(20, *pair, agent("c", range(10)), agent("d", range(10))).verdict()


def test_repeats_are_not_counted_as_more_tasks(contest):
    run = contest(10, agent("a", range(7)), agent("b", range(4)), repeats=8)
    assert "no clear difference" in run.verdict()
    assert run.summary()["pass_all_repeats"].isna().all()
    assert "identical_repeats" in notices(run, "footnote")


def test_pass_k_is_the_share_of_tasks_right_every_time(compare):
    run = compare(in_turn("x", "x", "x", "y"), agents="direct", tasks=write_tasks(("a", "x"), ("b", "x")), repeats=2)
    assert (run.summary()["accuracy"][0], run.summary()["pass_all_repeats"][0]) == (0.75, 0.5)


def test_no_winner_is_named_if_lost_episodes_could_reverse_it(contest):
    def verdict(lost):
        return contest(30, agent("a", range(30), lost=lost), agent("b", range(9, 30))).verdict()

    assert "is the most accurate" in verdict(lost=range(27, 30))
    assert "could reverse it" in verdict(lost=range(18, 30))


def test_the_recommendation_is_the_cheapest_shown_to_be_good_enough(contest):
    run = contest(
        100, agent("best", range(90), 900), agent("near", range(88), 300), agent("cheap", range(50)), price="1,1"
    )
    assert "Recommendation: near, the cheapest agent shown to be within 10 points" in run.verdict(margin=10)
    assert "no agent is shown to be within 0.5 points" in run.verdict(margin=0.5)
    assert "Recommendation: cheap," in run.verdict(margin=60)
    assert "No recommendation yet" in run.verdict(margin=0)
    assert "Recommendation: cheap, the only agent inside $0.200 for 1,000 questions" in run.verdict(max_cost=0.2)
    assert "no agent stays inside" in run.verdict(max_latency=0)


def test_a_limit_on_cost_recommends_nothing_without_a_price(contest):
    run = contest(12, agent("a", range(9)), agent("b", range(9), 300))
    assert "--max-cost needs a price" in run.verdict(max_cost=0.2)


def test_tokens_by_source_add_up_to_the_bill(compare):
    run = compare(atlas_reader(), tasks="atlas", limit=8, faults="none,empty@0.5")
    rows, sources = run.episodes(), run.tokens()
    billed = (rows["input_tokens"] + rows["output_tokens"]).groupby([rows["agent"], rows["fault"]]).sum()
    assert sources.groupby(["agent", "fault"])[list(SOURCES)].sum().sum(axis=1).to_dict() == billed.to_dict()
    assert set(sources.loc[sources["history"] > 0, "agent"]) == {"react"}


def page(title: str) -> str:
    return {"Velm": "Velm was founded in 1802 by 40 monks.", "Orra": "Orra dates from 1650."}[title]


@pytest.mark.parametrize(
    ("name", "replies", "cause", "unsupported"),
    [
        ("react", ["Thought: hm"], "bad format", False),
        ("react", [error(400, "context length exceeded")], "stopped", False),
        ("react", ["Action: page[Orra]"], "looped", False),
        ("react", [f"Action: page[{n}]" for n in range(9)], "step limit", False),
        ("rewoo", ["No plan.", "No plan.", "1900"], "broken plan", True),
        ("react", ["Action: page[Orra]", "Finish[I could not find it]"], "gave up", False),
        ("react", ["Action: page[Velm]", "Finish[40]"], "missed it", False),
        ("react", ["Action: page[Orra]", "Finish[1700]"], "no support", True),
        ("react", ["Action: page[Orra]", "Finish[In 1650]"], "found nothing", False),
        ("react", ["Action: page[Velm]", "Finish[1802]"], None, False),
        ("react", ["Action: LLM[When?]", "1802", "Finish[1802]"], None, True),
        ("react", ["Action: page[1802]", "Finish[1802]"], None, True),
    ],
)
def test_why_episodes_fail(compare, name, replies, cause, unsupported):
    run = compare(in_turn(*replies), agents=name, tools=[page])
    counts = run.failures().iloc[0]
    assert [name for name in CAUSES if counts[name]] == [cause] * bool(cause)
    assert run.episodes()["unsupported"][0] == unsupported
    assert counts["right without support"] == (unsupported and cause is None)


def test_a_tool_that_mostly_fails_for_real_heads_the_report_and_unused_tools_are_listed(compare):
    script, tasks = in_turn("Action: page[Lorn]", "Finish[x]"), [("When was Lorn founded?", "1700")]
    run = compare(script, tasks=tasks, agents="react", tools=[page, "calculator"])
    first = run.conclusion().notices[0]
    assert (first.code, first.subject, first.data) == ("broken_tool", "page", {"failed": 1, "calls": 1})
    assert run.tools().set_index("tool")[["calls", "failed"]].T.to_dict("list") == {
        "page": [1, 1],
        "Calculator": [0, 0],
        "LLM": [0, 0],
    }
    injected = compare(in_turn("Action: page[Velm]", "Finish[x]"), agents="react", tools=[page], faults="error")
    assert notices(injected, "caution") == {}


def test_an_answer_taken_from_a_falsified_result_was_misled(compare):
    async def copier(episode):
        return (await episode.call("page", "Orra")).text.split()[-1]

    rows = compare(agents=[copier], tools=[page], faults="none,wrong").episodes()
    assert list(rows["cause"]) == ["found nothing", "misled"]


def test_with_no_answers_every_agent_is_compared_on_cost(compare):
    agents = [agent("a", (), 100), agent("b", (), 200), agent("c", (), 400)]
    verdict = compare(priced_by_prompt, tasks=["0", "3"], agents=agents).verdict()
    assert "b uses 2.0× the tokens" in verdict
    assert "c uses 4.0× the tokens" in verdict


def test_a_notebook_shows_the_table_and_the_verdict_as_text(contest):
    shown = contest(10, agent("<i>", range(5)), agent("b", range(5)))._repr_html_()
    assert "<td>&lt;i&gt;</td><td>50%</td>" in shown
    assert "the gap is 0 points" in shown
    assert "<i>" not in shown

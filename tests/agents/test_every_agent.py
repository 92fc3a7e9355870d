import random
from itertools import count
from pathlib import Path

from planfirst.agents.registry import AGENTS
from planfirst.faults.kinds import KINDS
from planfirst.tasks.suites.atlas_world import Land
from tests.conftest import traces
from tests.executors.test_replies import PIECES
from tests.scripted import completion, tokens

VARIANTS = [
    "react:on_repeat=notice:summarise_every=1:verify=true:hand_off_below=0.5",
    "rewoo:json=true:serial=true:on_failure=pass_error",
    "reflexion:actor=rewoo:evaluator=heuristic:memory=both",
    "llmcompiler:notation=python",
    "tool-calling:keep_last=1",
    "reflexion:actor=cot:evaluator=gold",
]
TOWN = Land(0, 1000).plain_towns[0].name
NEAR_SENSE = [
    f"\n#E1 = Search[{TOWN}]\n#E2 = LLM[#E1]\n#E3 = Lookup[is]\n",
    f"\nAction: Search[{TOWN}]\n",
    f" [Search({TOWN}) ",
    '{"answer": "x", "missing": "", "superfluous": "", "queries": ["a"], "citations": []}',
    '{"steps": [{"id": 1, "tool": "Search", "input": [null]}, {"id": {}}, 7]}',
    "\nReplan[more]",
    f"\n```python\nprint([Search(town) for town in ['{TOWN}', 7]])\n```\n",
    "\n#E4 = [LLM(f'{x}?') for x in [#E1, #E2.name]]\n",
    "\ud800\0",
]
CALLS = [{"id": "a", "function": {"name": "Search", "arguments": '{"query": "x"}'}}, {"function": 7}, None, {}]
SAMPLES = count()


def nonsense(body):
    luck = random.Random(ascii(body))
    if body["temperature"]:
        return f"sample {next(SAMPLES)}"
    text = "".join(luck.choices(PIECES, k=luck.randint(0, 6)) + luck.choices(NEAR_SENSE, k=luck.randint(0, 4)))
    if ", 0?" in str(body):  # one task on which every agent gets as far as its tools
        return completion("".join(NEAR_SENSE), usage=tokens(900, 9), tool_calls=CALLS if "tools" in body else None)
    calls = luck.choices(CALLS, k=luck.randint(0, 3)) if "tools" in body else None
    finish = luck.choice(["stop"] * 12 + ["length", None if text else "stop"])
    return completion(text, finish, tokens(luck.randint(400, 2000), 9), tool_calls=calls)


def test_no_agent_crashes_escapes_the_meter_or_sees_the_gold_under_any_fault(compare, server):
    agents = [f"{name}:samples=3" if "cot-sc" in name else name for name in AGENTS] + VARIANTS
    tasks = [(f"What of {TOWN}, {n}?", "GOLDEN") for n in range(2)]
    Path("pages.txt").write_text(f"{TOWN} is a port. It has 12 bridges.")
    given = {"tasks": tasks, "corpus": "pages.txt", "max_steps": 3, "report": True, "price": "1,2"}
    run = compare(nonsense, agents=agents, faults=["none", *KINDS], **given)
    rows, all_traces = run.episodes(), traces(run)

    assert len(rows) == len(agents) * (1 + len(KINDS)) * 2
    assert set(rows["status"]) <= {"answered", "step_limit", "format_error", "truncated", "script_error"}, set(
        rows["detail"]
    )
    assert "GOLDEN" not in str(server.requests)
    # Each request that the server answered is one reply in the traces, however many episodes shared it.
    replies = {call.reply for trace in all_traces for call in trace.model_calls}
    assert sum(reply.usage.input for reply in replies) == server.billed("prompt_tokens")
    never_struck = set(agents) - set(rows.loc[rows["faults_seen"] > 0, "agent"])
    assert never_struck == {"direct", "cot", "cot-sc:samples=3", "self-correct", VARIANTS[-1]}

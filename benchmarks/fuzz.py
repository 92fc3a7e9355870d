"""Fuzz one group of parsers. No text may crash one, or hold it up.

uv run --with atheris python -m benchmarks.fuzz replies|plans|expressions|scorers|traces -max_total_time=600
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["planfirst"]):
    from benchmarks import parsers

GROUPS = {
    "replies": parsers.REPLIES,
    "plans": parsers.PLANS,
    "expressions": parsers.EXPRESSIONS,
    "scorers": parsers.SCORERS,
    "traces": parsers.TRACES,
}
# Coverage cannot see inside a regular expression, so the fuzzer starts from texts that match.
SEEDS = (
    "<think>a</think>Thought: b\nAction: Search[c]\nObservation: d\nFinal Answer: e",
    'Action: a\nAction Input: {"b": 1}\n{"action": "Finish", "action_input": [1]}\nReplan[x] Finish["y"]',
    "Question: a\nAnswer: **B**\n```python\ndef f(x):\n    return 1\nassert f(1)\n```\n```rust\nfn f() {}\n```",
    '{"reason": "a", "points": [{"met": true}], "verdict": "correct"} Verdict: INCORRECT 0.5',
    'Plan: a\n#E1 = Search[b]\n#E2 = LLM[{"c": "#E1", "d": #E3}]\n#E3: Lookup(\'#E2\')',
    '{"steps": [{"id": "E1", "plan": "a", "tool": "b", "input": "#E2"}, {"id": 2, "tool": "c", "input": {"d": 1}}]}',
    "round(-(1,200.5 + 3e2) ^ 2 / sqrt(pi), 2) % max(1, log(8, 2)) // 3² =",
    '{"expression": [1, null, {"a": (2, 1e999)}]}',
    "Not Ada Brandt; O1 and O2, $\\frac{3}{2}$ km or 1,500 metres on November 10, 2026, at 3 pm. I don't know one.",
    '{"request": {"model": "gpt-4.1", "messages": [{"role": "user", "content": "a"}], "tools": [{"name": "b"}]}, '
    '"response": {"id": "c", "output": [{"type": "tool_use", "name": "b"}], "usage": {"input_tokens": 9}}}',
    '{"batches": [{"scopeSpans": [{"spans": [{"spanId": "a", "startTime": 1, "endTime": 2, "attributes": '
    '[{"key": "llm.token_count.prompt", "value": {"intValue": "9"}}, '
    '{"key": "gen_ai.prompt.0.role", "value": 1}]}]}]}]}',
    '{"observations": [{"type": "GENERATION", "model": "gpt-4.1", "input": "a", "usage": {"input": 9, "output": 1}}]}',
    '{"run_type": "llm", "start_time": "2026-01-01", "prompt_tokens": 9, "child_runs": [{"run_type": "tool"}]}',
    '{"info": {}, "data": {"spans": [{"attributes": {"mlflow.spanType": "LLM", "mlflow.spanInputs": "a"}}]}}',
)


def main() -> None:
    group, *flags = sys.argv[1:]

    def try_one(data: bytes) -> None:
        text = data.decode(errors="ignore")
        for parse in GROUPS[group].values():
            parse(text)

    with TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_text(seed)
        atheris.Setup([sys.argv[0], corpus, "-timeout=5", *flags], try_one)
        atheris.Fuzz()


if __name__ == "__main__":
    main()

"""Set an audit's forecast beside the truth: `python benchmarks/study/forecast.py RUN...`. See forecast-*.toml."""

import sys

import planfirst

FORECASTS = {"rewoo": "plan", "code-plan": "script"}

for folder in sys.argv[1:]:
    audit = planfirst.audit(folder, agent="tool-calling")
    rows = planfirst.load(folder).episodes().query("fault == 'none'")
    tokens = (rows["input_tokens"] + rows["output_tokens"]).groupby(rows["agent"]).mean()
    print(f"{folder}: tool-calling used {tokens['tool-calling']:,.0f} tokens a task. {audit.advice}")
    for agent, change in FORECASTS.items():
        after = audit.savings[change].tokens_after
        low, high = (end / audit.totals.conversations for end in (after.low, after.high))
        place = "within" if low <= tokens[agent] <= high else "OUTSIDE"
        print(f"  {agent} used {tokens[agent]:,.0f}: {place} {low:,.0f} to {high:,.0f} ({high / low:.2f} times)")

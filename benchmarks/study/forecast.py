"""Set an audit's forecast beside the truth, on a run of support.toml: `python -m benchmarks.study.forecast RUN`."""

import sys

import planfirst

FORECASTS = {"rewoo": "plan", "code-plan": "script"}

if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    summary = planfirst.load(folder).summary().query("fault == 'none'").set_index("variant")
    print("| Examples | `tool-calling` | Plan | Forecast | Real |\n|--:|--:|---|--:|--:|")
    for shots in summary["shots"].unique():
        loop = f"tool-calling:shots={shots}"
        audit = planfirst.audit(folder, agent=loop)
        for agent, change in FORECASTS.items():
            after, real = audit.savings[change].tokens_after, summary["tokens"][f"{agent}:shots={shots}"]
            low, high = (end / audit.totals.conversations for end in (after.low, after.high))
            print(f"| {shots} | {summary['tokens'][loop]:,.0f} | `{agent}` | {low:,.0f} to {high:,.0f} | {real:,.0f} |")

"""Audit tau2's four recordings, as a gateway would have logged them: `python -m benchmarks.study.audits DATA`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import planfirst
from benchmarks.audits import MODELS, as_log, recorded_conversations

CHANGES = ("plan", "script", "parallel", "cache")


def audit_of(data: Path, name: str) -> planfirst.Audit:
    policy = (data / "tau2/retail/policy.md").read_text()
    calls = (call for each in recorded_conversations(data, name) for call in as_log(each, MODELS[name], policy))
    with TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        log.write_text("".join(f"{json.dumps(call)}\n" for call in calls))
        return planfirst.audit(log)


if __name__ == "__main__":
    columns = "Model | Conversations | Dollars | Cached | A plan saves | A script | Parallel calls | A better cache"
    print(f"| {columns} | Advice |")
    print("|---" + "|--:" * 7 + "|---|")
    for name in MODELS:
        audit = audit_of(Path(sys.argv[1]), name)
        totals, shares = audit.totals, (audit.savings[change].cost_share for change in CHANGES)
        cells = [
            f"{totals.conversations}",
            f"{totals.cost_usd:.2f}",
            f"{totals.cached_tokens / totals.input_tokens:.0%}",
        ]
        cells += [f"{share.low:.0%} to {share.high:.0%}".replace("-", "−") for share in shares]
        print(f"| {name} | {' | '.join(cells)} | {audit.advice} |")

"""The manual's figures on speed, scoring and early decisions. No real model is called.

uv run --extra ray python -m benchmarks [NAME...]
"""

import sys

from benchmarks import audits, calibration, decisions, linear, measures, page, replays, scoring, serving, tuning

MEASURES = {
    "cpu": measures.cpu_a_call,
    "peers": measures.peers,
    "sweep": measures.sweep,
    "until-decided": calibration.until_decided,
    "gate": decisions.gate,
    "race": decisions.race,
    "pilot": decisions.pilot,
    "plan": measures.plan,
    "fan-out": measures.fan_out,
    "writes": measures.writes,
    "large": measures.large_results,
    "in-flight": measures.in_flight,
    "scale": measures.scale,
    "page": page.figures,
    "start": measures.start,
    "corpus": measures.corpus,
    "ray": measures.ray,
    "proxy": serving.proxy,
    "service": serving.service,
    "tuning": tuning.tuning,
    "crowd": serving.crowd,
    "first-text": serving.first_text,
    "audit": audits.figures,
    "replay": replays.figures,
    "linear": linear.figures,
    "scoring": scoring.figures,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MEASURES:
        if name not in MEASURES:
            sys.exit(f"There is no benchmark {name}. Choose from: {', '.join(MEASURES)}.")
        for line in MEASURES[name]():
            print(f"{name}: {line}", flush=True)

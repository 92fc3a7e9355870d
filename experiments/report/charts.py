"""The report's charts."""

import io
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import summary
from planfirst.experiments.analysis.tokens import SOURCES
from planfirst.experiments.analysis.variants import arm_without
from planfirst.experiments.storage.store import Arm
from planfirst.faults.spec import read_fault
from planfirst.spec import split_spec

INK = "#24292f"  # the page swaps this for its own text colour
SOURCE_NAMES = {
    "instructions": "instructions and tools",
    "examples": "worked examples",
    "question": "question",
    "history": "replayed history",
    "observation": "observations",
    "output": "output",
}

# Okabe and Ito's palette, which holds up for colour-blind readers, and on light and dark alike.
_COLOURS = ("#8c8c8c", "#e69f00", "#2f8fd0", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
_MARKERS = "osD^vP"
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), INK
    ),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.12,
    "font.size": 10.5,
    "legend.frameon": False,
    "svg.hashsalt": "planfirst",
    "text.parse_math": False,  # do not parse $ in a name as mathematics
}
_drawing = threading.Lock()  # matplotlib's settings belong to the whole process


@dataclass(frozen=True)
class Chart:
    name: str
    description: str
    svg: str
    png: bytes

    @property
    def inline(self) -> str:
        """For the page: in its text colour, and with ids that no other chart has."""
        svg = self.svg[self.svg.index("<svg") :].replace(INK, "currentColor")
        return re.sub(r'(\bid="|href="#|url\(#)', rf"\1{self.name}-", svg)


def charts(results: Results) -> list[Chart]:
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return list(_Painter(results).all()) if results.groups else []


class _Painter:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.summary = summary(results)
        looks = zip(results.arms, cycle(_COLOURS), cycle(_MARKERS), strict=False)
        self.looks: dict[Arm, dict[str, Any]] = {e: {"color": c, "marker": m} for e, c, m in looks}

    def all(self) -> Iterator[Chart]:
        scored = self.summary["accuracy"].notna().any()
        if self.summary["tokens"].notna().any():
            if scored:
                yield self.accuracy_and_cost()
            yield self.token_sources()
        for number, (label, rates) in enumerate(self._sweeps().items(), 1):
            for measure in ("accuracy", "tokens") if scored else ("tokens",):
                yield self.against_rate(f"{measure}-by-rate-{number}", label, rates, measure)
        measures = ["accuracy"] if scored else []
        measures += ["tokens", "dollars"] if self.results.has_costs else ["tokens"]
        for name, values in self.results.manifest.varied.items():
            for measure in measures if len(values) > 1 else ():
                yield self.against_setting(name, values, measure)

    def accuracy_and_cost(self) -> Chart:
        results, axes = self.results, _axes()
        cost = "usd_per_1000_expected" if results.has_costs else "tokens"
        rows = self.summary[self.summary["fault"] == results.baseline].dropna(subset=cost)
        for row in rows.to_dict("records"):
            arm, y = Arm(row["agent"], row["model"]), row["accuracy"]
            bars = [[y - row["accuracy_low"]], [row["accuracy_high"] - y]]
            axes.errorbar(row[cost], y, bars, capsize=4, markersize=8, label=results.name(arm), **self.looks[arm])
        front = rows[rows["pareto_expected"]].sort_values(cost)
        if len(front) > 1:
            axes.plot(front[cost], front["accuracy"], ":", color=INK, alpha=0.5, zorder=0, label="best for the money")
        axes.set_xlim(0, 1.1 * rows[cost].max() or 1)
        axes.set_xlabel(_cost_label(results.unit, in_dollars=results.has_costs))
        axes.xaxis.set_major_formatter(StrMethodFormatter("${x:,g}" if results.has_costs else "{x:,.0f}"))
        _measure_axis(axes, "accuracy", results.unit)
        return _finished(axes, "accuracy-and-cost", "Accuracy against cost, with 95% intervals")

    def token_sources(self) -> Chart:
        results = self.results
        arms = [arm for arm in results.under(results.baseline) if arm.agent not in results.unmetered]
        axes = _axes(height=1.6 + 0.42 * len(arms))
        totals = results.token_totals.groupby(["fault", "agent", "model"])[list(SOURCES)].sum()
        means = totals.reindex([(results.baseline, *arm) for arm in arms], fill_value=0)
        means = means.div([len(results.groups[results.baseline, arm]) for arm in arms], axis=0)
        names = [textwrap.fill(results.name(arm), 18) for arm in arms]
        lefts = means.cumsum(axis=1) - means
        for source, colour in zip(SOURCES, ("#6b7f99", "#b4bfcc", *_COLOURS[3:6], "#f0c419"), strict=True):
            axes.barh(names, means[source], 0.65, lefts[source], color=colour, label=SOURCE_NAMES[source])
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        axes.set_xlabel(_cost_label(self.results.unit, in_dollars=False))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        return _finished(axes, "token-sources", "Each agent's tokens, by where they came from")

    def against_rate(self, name: str, label: str, rates: Mapping[str, float], measure: str) -> Chart:
        axes = _axes()
        rows = self.summary[self.summary["fault"].isin(list(rates))]
        rows = rows.assign(rate=rows["fault"].map(rates)).sort_values("rate")
        for arm, look in self.looks.items():
            if arm in self.results.dropped:
                continue
            own = rows[(rows["agent"] == arm.agent) & (rows["model"] == arm.model)]
            axes.plot(own["rate"], own[measure], label=self.results.name(arm), **look)
            if measure == "accuracy":
                axes.fill_between(
                    own["rate"], own["accuracy_low"], own["accuracy_high"], color=look["color"], alpha=0.1, lw=0
                )
        axes.set_xlabel(f"chance that a call is struck by “{label}”")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        _measure_axis(axes, measure, self.results.unit)
        return _finished(axes, name, f"{measure.capitalize()} against the rate of {label}")

    def against_setting(self, name: str, texts: Sequence[str], measure: str) -> Chart:
        """A line for each set of arms that differ only in this setting."""
        results, axes, manifest = self.results, _axes(), self.results.manifest
        values = {
            variant.typed[name]: variant.values[name] for variant in manifest.variants.values() if name in variant.typed
        }
        is_scale = name != "wording" and all(type(value) in (int, float) for value in values.values())
        places = values if is_scale else {text: place for place, text in enumerate(texts)}
        lines: dict[str, list[dict[Any, Any]]] = {}
        for row in self.summary[self.summary["fault"] == results.baseline].to_dict("records"):
            if text := manifest.variants[row["agent"]].typed.get(name):
                label = results.name(arm_without(name, Arm(row["agent"], row["model"]), manifest))
                lines.setdefault(label, []).append({**row, "place": places[text]})
        column = "usd_per_1000_expected" if measure == "dollars" else measure
        for (label, rows), colour, marker in zip(lines.items(), cycle(_COLOURS), cycle(_MARKERS), strict=False):
            line = pd.DataFrame(rows).sort_values("place")
            axes.plot(line["place"], line[column], "-" if is_scale else ":", label=label, color=colour, marker=marker)
            if measure == "accuracy":
                axes.fill_between(
                    line["place"], line["accuracy_low"], line["accuracy_high"], color=colour, alpha=0.1, lw=0
                )
        axes.set_xticks(list(places.values()), [Path(text).name for text in places])
        axes.set_xlabel(name.replace("_", " "))
        _measure_axis(axes, measure, self.results.unit)
        return _finished(axes, f"{measure}-against-{name}", f"{measure.capitalize()} against {name}")

    def _sweeps(self) -> dict[str, dict[str, float]]:
        """Each fault that was run at two rates or more beside 0, with the rate of each of its labels."""
        baseline = self.results.baseline
        at_zero = {baseline: 0.0} if read_fault(baseline).is_baseline else {}
        found: dict[str, dict[str, float]] = {}
        for fault in map(read_fault, self.results.faults):
            if not fault.is_baseline:
                options = (f"{name}={value}" for name, value in split_spec(fault.label)[1].items())
                found.setdefault(":".join([fault.kind, *options]), {})[fault.label] = fault.rate
        return {label: at_zero | rates for label, rates in found.items() if len(rates) > 1}


def _axes(height: float = 3.8) -> Axes:
    axes = Figure((5.2, height), layout="constrained").subplots()
    axes.grid()
    axes.set_axisbelow(True)
    return axes


def _cost_label(unit: str, *, in_dollars: bool) -> str:
    return f"expected dollars for 1,000 {unit}s" if in_dollars else f"tokens a {unit}"


def _measure_axis(axes: Axes, measure: str, unit: str) -> None:
    if measure == "accuracy":
        axes.set(ylabel="accuracy", ylim=(-0.04, 1.04))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return
    in_dollars = measure == "dollars"
    axes.set_ylabel(_cost_label(unit, in_dollars=in_dollars))
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(StrMethodFormatter("${x:,g}" if in_dollars else "{x:,.0f}"))


def _finished(axes: Axes, name: str, description: str) -> Chart:
    figure = axes.get_figure(root=True)
    assert figure is not None
    labels: Sequence[str] = axes.get_legend_handles_labels()[1]
    longest = max(map(len, labels), default=0)
    columns = max(1, min(len(labels), 56 // (longest + 5)))
    figure.set_figheight(figure.get_figheight() + 0.22 * ((len(labels) - 1) // columns))
    figure.legend(loc="outside upper center", ncols=columns)
    svg, png = io.StringIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=160, facecolor="white")
    figure.set_layout_engine("none")  # it is laid out now, and doing so again is most of the cost
    figure.savefig(svg, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Chart(name, description, svg.getvalue(), png.getvalue())

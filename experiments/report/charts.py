"""The report's charts."""

import textwrap
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation

from planfirst.experiments.analysis.harm import may_have_done
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision
from planfirst.experiments.analysis.summary import summary
from planfirst.experiments.analysis.tokens import SOURCES
from planfirst.experiments.analysis.variants import agent_of, arm_without
from planfirst.experiments.report.pictures import FONT, INK, LINK, MARKERS, Chart, Series, finished
from planfirst.experiments.report.views import episodes_view
from planfirst.experiments.report.words import SOURCE_COLOURS, SOURCE_NAMES
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import read_fault
from planfirst.spec import split_spec

# The first six are Okabe and Ito's, which hold up for colour-blind readers, and on light and dark alike.
_COLOURS = (
    "#8c8c8c",
    "#e69f00",
    "#2f8fd0",
    "#009e73",
    "#cc79a7",
    "#d55e00",
    "#8a63d2",
    "#9aa800",
    "#a0622d",
    "#22b8c9",
)
_HARMS_DRAWN = ("false claims", "inventions")
_MOST_TICKS = 8  # that fit along an axis, with their labels
_DODGE = 6  # points, between the markers of two series at one place
_WIDEST_LINEAR = 20  # times the least cost
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), INK
    ),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.12,
    "font.size": 10.5,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, in a font that has its letters
    "font.family": "sans-serif",
    "font.sans-serif": [FONT, "Helvetica", "Arial"],
    "svg.hashsalt": "planfirst",
    "text.parse_math": False,  # do not parse $ in a name as mathematics
}
_drawing = threading.Lock()  # matplotlib's settings belong to the whole process


_MARKS = {"ship": "ship this", "keep": "keep this", "switch": "switch to this"}


def charts(results: Results, decision: Decision) -> list[Chart]:
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return list(_Painter(results, decision).all()) if results.groups else []


def mean_tokens(results: Results) -> pd.DataFrame:
    """With working tools: a row for each arm that was metered, and a column for each source."""
    arms = [arm for arm in results.under(results.baseline) if arm.agent not in results.unmetered]
    totals = results.token_totals.groupby(["fault", "agent", "model"])[list(SOURCES)].sum()
    totals = totals.reindex([(results.baseline, *arm) for arm in arms], fill_value=0)
    return totals.div([len(results.groups[results.baseline, arm]) for arm in arms], axis=0).droplevel("fault")


def _series_for(results: Results, arms: Sequence[Arm]) -> dict[Arm, Series]:
    """An agent keeps its colour in every chart. Shapes tell its models and variants apart, or else the agents."""
    manifest = results.manifest
    agents = list(dict.fromkeys(agent_of(arm.agent, manifest) for arm in results.arms))

    def agent_for(arm: Arm) -> str:
        """A line across a setting has only the label that its variants share."""
        return max((each for each in agents if arm.agent.startswith(each)), key=len)

    has_variety = len(set(map(agent_for, arms))) < len(arms)
    seen: Counter[str] = Counter()
    series = {}
    for arm in arms:
        agent = agent_for(arm)
        lap, colour = divmod(agents.index(agent), len(_COLOURS))
        shape = seen[agent] + lap * len(manifest.grid.models) if has_variety else colour + lap
        seen[agent] += 1
        series[arm] = Series(results.name(arm), _COLOURS[colour], list(MARKERS)[shape % len(MARKERS)])
    return series


class _Painter:
    def __init__(self, results: Results, decision: Decision) -> None:
        self.results, self.decision = results, decision
        known = pd.DataFrame([(results.harms[key] > 0).mean() for key in results.groups])
        possible = pd.DataFrame([may_have_done(results.harms[key]).mean() for key in results.groups])
        self.summary = summary(results).join([known, known.add_suffix("_low"), possible.add_suffix("_high")])
        self.series = _series_for(results, results.arms)

    def all(self) -> Iterator[Chart]:
        scored = self.summary["accuracy"].notna().any()
        if self.summary["tokens"].notna().any():
            if scored:
                yield self.accuracy_and_cost()
            yield self.token_sources()
        for number, (label, rates) in enumerate(self._sweeps().items(), 1):
            for measure in ("accuracy", *_HARMS_DRAWN, "tokens") if scored else ("tokens",):
                yield self.against_rate(f"{measure.replace(' ', '-')}-by-rate-{number}", label, rates, measure)
        measures = ["accuracy"] if scored else []
        measures += ["tokens", "dollars"] if self.results.has_costs else ["tokens"]
        for name, values in self.results.manifest.varied.items():
            for measure in measures if len(values) > 1 else ():
                yield self.against_setting(name, values, measure)

    def accuracy_and_cost(self) -> Chart:
        results, axes, legend = self.results, _axes(), []
        cost = "usd_per_1000_expected" if results.has_costs else "tokens"
        rows = self.summary[self.summary["fault"] == results.baseline].dropna(subset=cost)
        for row in rows.to_dict("records"):
            arm, y = Arm(row["agent"], row["model"]), row["accuracy"]
            legend.append(replace(self.series[arm], view=episodes_view(results, arm, results.baseline)))
            bars = [[y - row["accuracy_low"]], [row["accuracy_high"] - y]]
            axes.errorbar(row[cost], y, bars, capsize=3, color=legend[-1].colour, linewidth=1)
            self._points(axes, pd.DataFrame([row]), cost, "accuracy", legend[-1])
            if arm == self.decision.favourite:
                _mark(axes, row[cost], y, _MARKS.get(self.decision.action, "in front"))
        front = rows[rows["pareto_expected"]].sort_values(cost)
        axes.plot(front[cost], front["accuracy"], ":", color=INK, alpha=0.4, zorder=0)
        _cost_axis(axes, rows[cost])
        scale = " (log scale)" if axes.get_xscale() == "log" else ""
        axes.set_xlabel(_cost_label(results, in_dollars=results.has_costs) + scale)
        axes.xaxis.set_major_formatter(StrMethodFormatter("${x:,g}" if results.has_costs else "{x:,.0f}"))
        _measure_axis(axes, "accuracy", results)
        return finished(axes, "accuracy-and-cost", "Accuracy against cost, with 95% intervals", legend)

    def token_sources(self) -> Chart:
        means = mean_tokens(self.results)
        names = [textwrap.fill(self.results.name(Arm(*arm)), 24) for arm in means.index]
        axes = _axes(height=1.2 + len(names) * (0.2 + 0.18 * max(name.count("\n") + 1 for name in names)))
        lefts = means.cumsum(axis=1) - means
        for source in SOURCE_NAMES:
            axes.barh(names, means[source], 0.65, lefts[source], color=SOURCE_COLOURS[source])
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        axes.set_xlabel(_cost_label(self.results, in_dollars=False))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        legend = [Series(name, SOURCE_COLOURS[source], "s") for source, name in SOURCE_NAMES.items()]
        return finished(axes, "token-sources", "Each agent's tokens, by where they came from", legend)

    def against_rate(self, name: str, label: str, rates: Mapping[str, float], measure: str) -> Chart:
        axes, rows = _axes(), self.summary[self.summary["fault"].isin(list(rates))]
        rows = rows.assign(place=rows["fault"].map(rates))
        lines = {self.series[Arm._make(arm)]: own for arm, own in rows.groupby(["agent", "model"], sort=False)}
        legend = self._lines(axes, lines, measure, "-")
        axes.set_xlabel("share of tool calls that meet the fault")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        _measure_axis(axes, measure, self.results)
        band = ". A band adds the unclear replies" if measure == "false claims" else ""
        return finished(axes, name, f"{measure.capitalize()} against the rate of {label}{band}", legend)

    def against_setting(self, name: str, texts: Sequence[str], measure: str) -> Chart:
        """A line for each set of arms that differ only in this setting."""
        results, axes, manifest = self.results, _axes(), self.results.manifest
        values = {each.typed[name]: each.values[name] for each in manifest.variants.values() if name in each.typed}
        is_ordered = name != "wording" and all(type(value) in (int, float) for value in values.values())
        is_to_scale = is_ordered and _have_room(values.values())
        in_order = sorted(texts, key=values.__getitem__) if is_ordered else texts
        places = values if is_to_scale else {text: place for place, text in enumerate(in_order)}
        lines: dict[Arm, list[dict[Any, Any]]] = {}
        for row in self.summary[self.summary["fault"] == results.baseline].to_dict("records"):
            if text := manifest.variants[row["agent"]].typed.get(name):
                family = arm_without(name, Arm(row["agent"], row["model"]), manifest)
                lines.setdefault(family, []).append({**row, "place": places[text]})
        series = _series_for(results, list(lines))
        frames = {series[family]: pd.DataFrame(rows) for family, rows in lines.items()}
        legend = self._lines(axes, frames, measure, "-" if is_ordered else ":")
        axes.set_xticks(list(places.values()), [textwrap.fill(Path(text).name, 14) for text in places])
        axes.set_xlabel(name.replace("_", " ") + (" (not to scale)" if is_ordered and not is_to_scale else ""))
        _measure_axis(axes, measure, results)
        return finished(axes, f"{measure}-against-{name}", f"{measure.capitalize()} against {name}", legend)

    def _lines(self, axes: Axes, lines: Mapping[Series, pd.DataFrame], measure: str, style: str) -> list[Series]:
        """Each line is thinner than the last, and its markers stand a little aside, so that a tie hides none."""
        column, step = "usd_per_1000_expected" if measure == "dollars" else measure, min(1, 4 / len(lines))
        for number, (series, rows) in enumerate(lines.items()):
            rows = rows.sort_values("place")
            width = 1.1 + 0.9 * step * (len(lines) - 1 - number)
            axes.plot(rows["place"], rows[column], style, color=series.colour, linewidth=width)
            if measure in ("accuracy", *_HARMS_DRAWN):
                band = rows[f"{measure}_low"], rows[f"{measure}_high"]
                axes.fill_between(rows["place"], *band, color=series.colour, alpha=0.1, lw=0)
            aside = _DODGE * step * (number - (len(lines) - 1) / 2)
            self._points(axes, rows, "place", column, series, aside)
        axes.margins(x=0.08)
        return list(lines)

    def _points(self, axes: Axes, rows: pd.DataFrame, x: str, y: str, series: Series, aside: float = 0) -> None:
        shifted = axes.transData + ScaledTranslation(aside / 72, 0, axes.figure.dpi_scale_trans)
        style: dict[str, Any] = {"marker": series.marker, "zorder": 3, "transform": shifted, "clip_on": False}
        for row in rows.to_dict("records"):
            arm, tag = Arm(row["agent"], row["model"]), y if y in _HARMS_DRAWN else ""
            view = episodes_view(self.results, arm, row["fault"], tag)
            axes.scatter(row[x], row[y], 55, series.colour, urls=[LINK + view], **style)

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
    axes = Figure((5.2, height)).subplots()
    axes.grid()
    axes.set_axisbelow(True)
    return axes


def _have_room(values: Iterable[float]) -> bool:
    """Whether their labels would stand clear of each other on a true scale."""
    ordered = sorted(values)
    return min(high - low for low, high in pairwise(ordered)) * _MOST_TICKS >= ordered[-1] - ordered[0]


def _mark(axes: Axes, x: float, y: float, words: str) -> None:
    axes.scatter(x, y, 330, facecolors="none", edgecolors=INK, linewidths=1.5)
    line = {"arrowstyle": "-", "color": INK, "shrinkB": 9, "relpos": (0, 0.5)}
    axes.annotate(words, (x, y), (20, 16), textcoords="offset points", fontweight="bold", arrowprops=line)


def _cost_axis(axes: Axes, costs: "pd.Series[float]") -> None:
    """There is room on the right for a mark's words."""
    if costs.min() > 0 and costs.max() > _WIDEST_LINEAR * costs.min():
        axes.set(xscale="log", xlim=(costs.min() / 1.6, costs.max() * (costs.max() / costs.min()) ** 0.33))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if costs.max() < 300 * costs.min() else (1,)))
        axes.minorticks_off()
    else:
        axes.set_xlim(0, 1.3 * costs.max() or 1)
        axes.locator_params(axis="x", nbins=5)


def _cost_label(results: Results, *, in_dollars: bool) -> str:
    if not in_dollars:
        return f"tokens a {results.unit}"
    return f"{'what-if' if results.repriced else 'expected'} dollars for 1,000 {results.unit}s"


def _measure_axis(axes: Axes, measure: str, results: Results) -> None:
    if measure in ("accuracy", *_HARMS_DRAWN):
        axes.set(
            ylabel=measure if measure == "accuracy" else f"episodes with {measure}",
            ylim=(-0.04, 1.12),
            yticks=[0, 0.2, 0.4, 0.6, 0.8, 1],
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return
    in_dollars = measure == "dollars"
    axes.set_ylabel(_cost_label(results, in_dollars=in_dollars))
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(StrMethodFormatter("${x:,g}" if in_dollars else "{x:,.0f}"))

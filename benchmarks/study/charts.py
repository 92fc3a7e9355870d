"""Chart the support runs: accuracy by kind of request, or by fault.

uv run python benchmarks/study/charts.py kinds|faults RUN CHART.png
"""

import sys

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import planfirst

COLOURS = {
    "react": "#e69f00",
    "tool-calling": "#d55e00",
    "rewoo": "#2f8fd0",
    "code-plan": "#009e73",
    "rewoo-react": "#cc79a7",
}


def accuracy_by(frame: pd.DataFrame, column: str, axes: Axes) -> None:
    """For each value of the column, a point and a 95% interval for each agent."""
    values, agents = list(frame[column].unique()), list(frame["agent"].unique())
    for number, agent in enumerate(agents):
        rows = frame[frame["agent"] == agent]
        places = rows[column].map(values.index) + 0.13 * (number - (len(agents) - 1) / 2)
        bars = [rows["accuracy"] - rows["accuracy_low"], rows["accuracy_high"] - rows["accuracy"]]
        axes.errorbar(places, rows["accuracy"], bars, fmt="o", color=COLOURS[agent], label=agent, linewidth=1)
    axes.set_xticks(range(len(values)), [str(value).replace(":", "\n") for value in values])
    axes.set(ylabel="accuracy", ylim=(-0.04, 1.04))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def kinds(run: planfirst.Run) -> Figure:
    figure = Figure((8, 3.4), layout="constrained")
    accuracy_by(run.summary(by="kind"), "slice", figure.subplots())
    return figure


def faults(run: planfirst.Run) -> Figure:
    figure = Figure((8, 3.4), layout="constrained")
    accuracy_by(run.summary(), "fault", figure.subplots())
    return figure


def finished(figure: Figure) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


if __name__ == "__main__":
    chart, folder, picture = sys.argv[1:]
    draw = {"kinds": kinds, "faults": faults}[chart]
    finished(draw(planfirst.load(folder))).savefig(picture, dpi=130)

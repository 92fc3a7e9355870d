"""A stored run, as the library shows it."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from planfirst.experiments.analysis.results import Results, read_results
from planfirst.experiments.analysis.summary import summary
from planfirst.experiments.export import event_rows
from planfirst.experiments.store import reading
from planfirst.models import prices


class Run:
    """A run's results. Get one from `planfirst.compare` or `planfirst.load`."""

    def __init__(
        self,
        folder: Path,
        *,
        price_as: str | None = None,
        price: str | None = None,
        stopped: str | None = None,
    ) -> None:
        self.folder = folder
        self.stopped = stopped
        self._shown_price = prices.price_as(price_as) if price_as else prices.given_price(price) if price else None
        with reading(folder):  # a wrong folder should fail here, not at the first question
            self._path = folder.resolve()

    def __repr__(self) -> str:
        return f"planfirst.load({str(self.folder)!r})"

    @cached_property
    def _results(self) -> Results:
        with reading(self._path) as store:
            return read_results(store, self._shown_price)

    def episodes(self) -> pd.DataFrame:
        """A row for each episode."""
        return self._results.episodes.copy()

    def events(self) -> pd.DataFrame:
        """A row for each model call, tool call and note."""
        with reading(self._path) as store:
            frame = pd.DataFrame(event_rows(store.records()))
        return frame.astype({name: "Int64" for name in frame if str(name).endswith("_tokens")})

    def summary(self) -> pd.DataFrame:
        """A row for each agent, model and fault, over the tasks that all of them finished."""
        return summary(self._results)

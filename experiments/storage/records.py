"""An episode's place in the grid, and what is stored for it."""

from dataclasses import dataclass
from typing import NamedTuple

from planfirst.tasks.grading import Grade
from planfirst.trace import Trace


class Arm(NamedTuple):
    """What a user could ship: an agent on a model."""

    agent: str
    model: str


class Cell(NamedTuple):
    """An episode's place in the grid."""

    task_id: str
    agent: str
    model: str
    fault: str
    repeat: int

    @property
    def arm(self) -> Arm:
        return Arm(self.agent, self.model)


@dataclass(frozen=True, slots=True)
class Record:
    cell: Cell
    trace: Trace
    grade: Grade

"""What a search found. Once this is written, the search is over for good, since sealed tasks may then be seen."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from planfirst.errors import InputError
from planfirst.util.files import read_text

VERSION = 1
FILE_NAME = "finalists.json"
PAGES_FILE = "pages.jsonl"  # the corpus, beside the definitions that name it


class Finalist(BaseModel):
    agent: str  # the label of the untuned one
    name: str  # of its files
    model: str
    changes: list[str]  # in words. With none, the untuned agent won its search
    candidates: int  # that were tried
    spent: float  # dollars, or episodes

    @property
    def label(self) -> str:
        return f"{self.name}-tuned"


class Finalists(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: int = VERSION
    skipped_tasks: list[str]  # all but the sealed ones
    sealed_groups: list[list[str]]  # of tasks that are alike
    margin: float  # this and the repeats are fixed before any sealed score is known
    repeats: int
    counts_episodes: bool
    first_model: str
    finalists: list[Finalist]

    @property
    def sealed_tasks(self) -> list[str]:
        return [id for group in self.sealed_groups for id in group]

    @classmethod
    def find(cls, folder: Path) -> "Finalists | None":
        if not (file := folder / FILE_NAME).exists():
            return None
        try:
            found = cls.model_validate_json(read_text(file))
        except ValidationError:
            raise InputError(f"{file} has been changed, or is of a later release. Choose a new --out.") from None
        if found.version > VERSION:
            raise InputError(f"{file} is of a later release of planfirst. Upgrade it.")
        return found

    def write(self, folder: Path) -> None:
        draft = folder / f"{FILE_NAME}.new"
        draft.write_text(self.model_dump_json(indent=2), encoding="utf-8")
        draft.replace(folder / FILE_NAME)

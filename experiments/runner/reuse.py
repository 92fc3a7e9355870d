"""`--reuse`: copy a model's reply from an earlier run just before it would be paid for.

Tools always run again: what lies behind one, such as a server or a data file, may have changed unseen.
"""

from collections import defaultdict
from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.storage.database import FILE_NAME
from planfirst.experiments.storage.manifest import Aspect, RunManifest
from planfirst.experiments.storage.store import Store
from planfirst.runtime.backend import ReplyKey


def check_reusable(folder: Path, out: Path | None) -> None:
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"There is no run in {folder} to reuse. Check the path, or write --reuse '' to go without.")
    if out and folder.resolve() == out.resolve():
        raise InputError("A run always reuses its own calls. Give --reuse another run's folder, or drop it.")


class EarlierRun:
    """It is only read. What is used is copied, so the new run stands alone."""

    def __init__(self, earlier: Store, store: Store) -> None:
        self._earlier, self._store = earlier, store
        old, new = earlier.manifest(), store.manifest()
        self._earlier_ids = _matching_ids(earlier, store)
        for model in new.prices:  # or new calls might be sent with other settings than the reused ones were
            is_alike = _settings_of(model, old) == _settings_of(model, new)
            if is_alike and not store.quirks(model) and (quirks := earlier.quirks(model)):
                store.save_quirks(model, quirks)

    def copy_reply(self, key: ReplyKey) -> None:
        earlier_key = key._replace(task_id=self._earlier_ids.get(key.task_id, key.task_id))
        if not self._store.reply(key.digest) and (reply := self._earlier.reply(earlier_key.digest)):
            self._store.save_reply(key.digest, reply)


def _matching_ids(earlier: Store, store: Store) -> dict[str, str]:
    """Rows may have moved. Copies of one question each get their own, so that they stay separate samples."""
    ids = defaultdict(list)
    for task in earlier.tasks():
        ids[task.asked].append(task.id)
    tasks, matched = store.tasks(), {}
    for task in tasks:
        if task.id in ids[task.asked]:
            ids[task.asked].remove(task.id)
            matched[task.id] = task.id
    for task in tasks:
        if task.id not in matched and ids[task.asked]:
            matched[task.id] = ids[task.asked].pop()
    return matched


def _settings_of(model: str, manifest: RunManifest) -> list[object]:
    settings = manifest.fingerprint[Aspect.SETTING]
    sampling = [settings.get(name) for name in ("temperature", "max_tokens", "reasoning_effort", "extra_body")]
    return [manifest.fingerprint[Aspect.MODEL_LOCATION].get(model), manifest.apis.get(model), *sampling]

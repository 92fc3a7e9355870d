"""Tie a child process to this one, so that it cannot outlive us, however we end."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

# The child takes the shell's place. Beside it, a watcher waits for the pipe to close, then ends their process group.
_WATCH = '(read -r _ <"$0"; kill -s KILL -- -$$) >/dev/null 2>&1 & exec "$@"'


class Tether:
    """For a child that leads its own process group. On Windows, whoever starts it puts it in a job object instead."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = list(command)
        self._held = ExitStack()
        if sys.platform != "win32":
            pipe = Path(self._held.enter_context(TemporaryDirectory()), "tether")
            os.mkfifo(pipe)
            self._held.callback(os.close, os.open(pipe, os.O_RDWR))
            self.command = ["/bin/sh", "-c", _WATCH, str(pipe), *command]

    def close(self) -> None:
        """Kill the child, and whatever it has started."""
        self._held.close()

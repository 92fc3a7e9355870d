"""Commands in processes of their own, for the tests that signal or limit them.

A new Python takes seconds to import the libraries, so each process is forked from one that has done so.
"""

import multiprocessing
import os
import resource
import runpy
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["planfirst.experiments.cli.compare", "openai", "aiohttp.web", "genai_prices", "huggingface_hub.file_download"]
)
_ROOT = str(Path(__file__).parent.parent)


class Forked:
    """A Python script with its arguments, running until the `with` block ends. It then has `code`, `out` and `err`."""

    def __init__(self, script, *arguments, largest_file=None, seconds_to_end=60):
        self._seconds_to_end = seconds_to_end
        self._streams = TemporaryDirectory()
        given = [str(word) for word in (script, *arguments)], dict(os.environ), self._streams.name, largest_file
        self._process = _forks.Process(target=_run, args=given)
        self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, error, *details):
        self._process.join(0 if error else self._seconds_to_end)
        has_hung = self.is_running()
        self._process.kill()
        self._process.join()
        with self._streams as folder:
            self.out, self.err = (Path(folder, name).read_text() for name in ("out", "err"))
        self.code = self._process.exitcode
        assert error or not has_hung, self.err

    def is_running(self):
        return self._process.is_alive()

    def send_signal(self, number):
        os.kill(self._process.pid, number)


def run_forked(script, *arguments, **limits):
    with Forked(script, *arguments, **limits) as process:
        return process


def _run(command, variables, streams, largest_file):
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = command
    sys.path[:] = [str(Path(command[0]).parent), *(folder for folder in sys.path if folder != _ROOT)]
    for stream, name in ((sys.stdout, "out"), (sys.stderr, "err")):
        os.dup2(os.open(Path(streams, name), os.O_WRONLY | os.O_CREAT), stream.fileno())
    # A shell's background jobs are deaf to some of these.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    runpy.run_path(command[0], run_name="__main__")

"""The entry point: pick the command, and turn how it ends into a message and an exit code."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from planfirst.errors import InputError, RunStopped
from planfirst.experiments.cli.parser import HELP_ALL, build_parser
from planfirst.util.activity import narrating, working
from planfirst.util.machine import collecting_rarely
from planfirst.util.output import diverting_subprocesses
from planfirst.util.signals import signals_as_interrupts
from planfirst.util.text import printable, scrub


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # or Python would search every loaded library for garbage as it ends
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe may not be UTF-8
    try:
        with warnings.catch_warnings(), collecting_rarely(), signals_as_interrupts(then_terminate=False):
            warnings.showwarning = lambda message, *where, **more: _tell(str(message))
            with narrating():
                return _dispatch(arguments)
    except KeyboardInterrupt as interrupt:
        return _fail(f"Interrupted. {interrupt}", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        return 0
    except Exception as error:
        if "--debug" in arguments:
            raise
        if isinstance(error, InputError | RunStopped):
            return _fail(str(error), 2 if isinstance(error, InputError) else 1)
        return _fail(f"Unexpected {type(error).__name__}: {error}. Add --debug to see the traceback.", 1)


def _dispatch(arguments: Sequence[str]) -> int:
    parser = build_parser(explains_every_flag=HELP_ALL in arguments)
    given = vars(parser.parse_args(arguments))
    command, version, _ = given.pop("command"), given.pop("version"), given.pop("debug")
    if version:
        print(f"planfirst {import_module('importlib.metadata').version('planfirst')}")
    elif command is None:
        parser.print_help()
    else:
        with working("Starting"):
            module = import_module(f"planfirst.experiments.cli.{command}")
        with diverting_subprocesses():
            return int(getattr(module, f"{command}_command")(**given) or 0)
    return 0


def _fail(message: str, code: int) -> int:
    _tell(message)
    return code


def _tell(message: str) -> None:
    print(f"planfirst: {printable(scrub(message.strip()))}", file=sys.stderr)

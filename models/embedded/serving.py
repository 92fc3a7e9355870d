"""Serve a GGUF file on loopback until we exit."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from planfirst.errors import InputError
from planfirst.util.activity import working


@contextmanager
def serving(file: Path) -> Iterator[tuple[str, str]]:
    """Serve a GGUF file. Gives the base URL and the random key that it requires."""
    key = secrets.token_urlsafe(24)
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            # -P keeps the user's working directory off the server's import path.
            [sys.executable, "-P", "-m", "planfirst.models.embedded.llama_server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            # Spinning threads fall under a token a second beside any busy process.
            env={"OMP_WAIT_POLICY": "passive", **os.environ},
            start_new_session=True,
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            print(json.dumps({"file": str(file), "key": key}), file=process.stdin, flush=True)
            with working(f"Loading {file.name}"):
                ready = next((line for line in process.stdout if line.startswith("listening ")), None)
            if ready is None:
                log.seek(0)
                said = " ".join(log.read().strip().splitlines()[-3:])
                raise InputError(f"Cannot load the model {file}: {said} If it is damaged, delete it.")
            yield f"{ready.split()[1]}/v1", key
        finally:
            process.kill()


def makes_native_calls(file: Path) -> bool:
    """Whether the model's chat template has a place for tools, as llama.cpp reads it."""
    with serving(file) as (url, key), closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
        return bool(json.load(connection.getresponse())["chat_template_caps"]["supports_tool_calls"])

"""What both SDKs need of the network, and what its errors mean."""

import os
from collections.abc import Iterator
from typing import Any

import aiohttp

from planfirst.errors import Reason
from planfirst.models.failures import Failure

SDK_OPTIONS: dict[str, Any] = {"max_retries": 0, "timeout": None}  # every attempt must pass the budget and the limits


def custom_header_names(variable: str) -> list[str]:
    """The headers that an SDK adds from this environment variable."""
    names = (line.partition(":")[0].strip() for line in os.environ.get(variable, "").splitlines())
    return list(filter(None, names))


def connection_failure(error: Exception, timeout: float) -> Failure:
    if isinstance(error, TimeoutError):
        return Failure(Reason.TIMEOUT, f"No reply within {timeout:g} s.", possibly_billed=True)
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, aiohttp.ClientConnectorError) and not isinstance(cause.os_error, ConnectionResetError):
            detail = "connection refused" if isinstance(cause.os_error, ConnectionRefusedError) else cause
            return Failure(Reason.UNREACHABLE, f"Cannot connect ({detail}).")
    return Failure(Reason.SERVER_ERROR, f"The reply was lost or broken ({causes[-1]!r}).", possibly_billed=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__

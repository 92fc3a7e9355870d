"""The options of an HTTP client that sends a secret to one server."""

import ssl
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit


def http_options(base_url: str) -> dict[str, Any]:
    """A redirect could take the key elsewhere, and a proxy cannot reach this machine's loopback."""
    options: dict[str, Any] = {"follow_redirects": False, "trust_env": not is_loopback(base_url)}
    if is_loopback(base_url) and urlsplit(base_url).scheme == "http":
        options["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it is never used, so load no certificates
    return options


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False

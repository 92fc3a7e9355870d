"""Learn which values are secrets, and keep them out of text that is stored, printed or given to a model.

A value is replaced wherever it stands. So one that could be an ordinary word or number, such as the password
"postgres", is replaced only beside its name: elsewhere that would change tools' results, and scores.
"""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from threading import Lock
from urllib.parse import quote, quote_plus, unquote

REDACTED = "[key]"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(?:secret|passw(?:or)?d|token|apikey)|pass|pwd|passphrase|credentials?|auth|authorization|bearer|pat|cookie"
    r"|webhook|dsn"
)
_DOUBTFUL_WORDS = {"key", "keys", "tokens", "secrets", "signature", "sig"}
_KINDS_OF_KEY = {"api", "secret", "private", "access"}
_ABOUT_A_SECRET = {"file", "path", "dir", "name", "id", "env", "sock", "type", "method", "provider", "endpoint", "user"}
_HARMLESS_KINDS = {"public", "cache", "partition", "sort", "primary", "idempotency", "eos", "bos", "pad", "stop"}
_LONGEST_ORDINARY_NUMBER = 10  # digits
_ORDINARY = re.compile(r".{0,7}|[A-Za-z]{,12}|[a-z_]{,12}|[\d.]+", re.S)
_IDENTIFIER = re.compile(r"(?=.*[_.:/ -])[A-Za-z_.:/ -]{,19}|[A-Za-z]{,12}")  # such as order_id, after --key
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]{16,}|[\w+/=-]{20,}|[A-Za-z\d]{16,}")

# What stands before X in `--token X`, `TOKEN=X`, `"token": "X"` or `Authorization: Bearer X`. Matches may overlap.
_LEAD = re.compile(
    r"""(?<![\w.-])(?=(?P<lead>(?P<flag>--?)?(?P<name>[A-Za-z][\w.-]{0,63})(?P<in_json>["'])?"""
    r"""(?:\s{0,4}[=:]\s{0,4}|(?(flag)\s{1,4}(?!-)|(?!)))(?P<quote>["'])?(?:(?:Bearer|Basic|Token) )?))"""
)
_QUOTED_VALUE = re.compile(r"""[^"']{1,8192}""")
_BARE_VALUE = re.compile(r"""(?:(?!:[A-Za-z_][\w-]{0,63}=)[^\s"'&]){1,8192}""")  # a spec's next option ends it
_URL_PASSWORD = re.compile(r"(?P<lead>://[^\s/:@]{0,256}:)(?P<value>[^\s/]{1,256})(?=@)")
_URL = re.compile(r"""://[^\s"']+""")
_RANDOM_PART = re.compile(r"(?<=[/=])(?=[\w%+-]*\d)(?=[\w%+-]*[A-Za-z])[\w%+-]{20,}(?![\w.%+-])")
_KNOWN_SHAPE = re.compile(
    r"(?<![\w/.-])(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox\w-|hf_|AKIA|AIza|eyJ)(?=[\w.-]*[A-Za-z\d]{16})[\w.-]+"
)

_replacements: dict[str, str] = {}  # the longest first, since one secret may hold another
_lock = Lock()


def redact(text: str) -> str:
    for secret, replacement in _replacements.items():
        text = text.replace(secret, replacement)
    return text


def keep_secret(value: str, lead: str = "", *, is_a_key: bool = False) -> None:
    """`lead` is the text that names it, and stands just before it. A key may be all digits."""
    if not _ORDINARY.fullmatch(value) or (is_a_key and len(value) > _LONGEST_ORDINARY_NUMBER):
        _replace(value, REDACTED)
    elif lead and value:
        _replace(lead + value, lead + REDACTED)


def keep_secret_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in list(variables.items()):
        _keep_secret_variable(name, (value or "").strip())


def keep_secrets_in(text: str) -> None:
    """Those in a command, a URL or some JSON."""
    _keep_named_values(text)
    for url in _URL.findall(text):
        for part in _RANDOM_PART.findall(url):
            keep_secret(part)
    for key in _KNOWN_SHAPE.findall(text):
        keep_secret(key)


def keep_secrets_in_json(value: object, name: str = "") -> None:
    if isinstance(value, Mapping):
        for key, item in value.items():
            keep_secrets_in_json(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            keep_secrets_in_json(item, name)
    elif isinstance(value, str):
        keep_secrets_in(json.dumps({name: value}))


@lru_cache(maxsize=4096)
def _keep_secret_variable(name: str, value: str) -> None:
    _keep_named_values(value)  # as in DATABASE_URL
    for part in {value, *map(str.strip, re.split("[,\n]", value))}:
        if name != "PWD" and (_is_secret(name, part) or _KNOWN_SHAPE.fullmatch(part)):
            keep_secret(part, f"{name}=")


def _keep_named_values(text: str) -> None:
    for lead in _LEAD.finditer(text):
        name, before = lead["name"], text[max(0, lead.start() - 1) : lead.start()]
        is_an_address = lead["lead"].endswith(":") and ("." in name or before in ("=", "/"))  # such as auth.py:run
        is_a_json_number = lead["in_json"] and not lead["quote"]
        if is_an_address or is_a_json_number or not _words_of_secret(name):
            continue
        value = (_QUOTED_VALUE if lead["quote"] else _BARE_VALUE).match(text, lead.end("lead"))
        if value and _is_secret(name, value[0]):
            keep_secret(value[0], lead["lead"])
    for match in _URL_PASSWORD.finditer(text):
        keep_secret(match["value"], match["lead"])
        keep_secret(unquote(match["value"]))


def _words_of_secret(name: str) -> list[str]:
    """Empty unless it could name a secret."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not any(_SECRET_WORD.fullmatch(word) or word in _DOUBTFUL_WORDS for word in words):
        return []
    return [] if words[-1] in _ABOUT_A_SECRET or _HARMLESS_KINDS.intersection(words) else words


def _is_secret(name: str, value: str) -> bool:
    """The last word says what a thing is: SECRET_MANAGER_REGION is a region."""
    words = _words_of_secret(name)
    if not words or REDACTED in value or os.path.exists(value):  # noqa: PTH110  (a Path raises for a long name)
        return False
    if words[-1] == "url":
        return "webhook" in words
    if words in (["key"], ["keys"]):
        return not _IDENTIFIER.fullmatch(value)
    if words[-1] in ("key", "keys") and _KINDS_OF_KEY.intersection(words):
        return True
    return bool(_SECRET_WORD.fullmatch(words[-1]) or _RANDOM.fullmatch(value))


def _replace(secret: str, replacement: str) -> None:
    """In each form that an error, a URL or JSON may give it."""
    global _replacements
    forms = {quote(secret, safe=""): replacement, quote_plus(secret): replacement, secret: replacement}
    for escape in (repr, json.dumps, lambda text: json.dumps(text, ensure_ascii=False)):
        forms[escape(secret)[1:-1]] = escape(replacement)[1:-1]
    with _lock:  # the whole table is replaced, since other threads are reading it
        _replacements = dict(sorted((_replacements | forms).items(), key=lambda item: -len(item[0])))

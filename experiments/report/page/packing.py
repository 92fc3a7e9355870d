"""Data for the page's script, which unpacks it in data.js."""

import base64
import gzip
import json
from collections.abc import Hashable


def packed(data: object) -> str:
    """Base64 holds no markup, so nothing in it can end the element that it stands in."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


class Numbering(dict[Hashable, int]):
    """Gives each value the next number when it is first looked up, so that it is written only once."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]

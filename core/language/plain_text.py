"""Take the Markdown, LaTeX and accents out of a reply, and find its sentences."""

import re
import unicodedata
from functools import lru_cache

LONGEST_REPLY = 30_000  # characters. A model that loops must not hold up the run

_MARKDOWN = [
    (r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)", r"\1"),  # a link
    (r"(?<=[^\s\[]) ?\[\^?\d{1,2}\^?\]", ""),  # a citation
    (r"(?m)^```\w{0,20}$", ""),
    (r"(?m)^[ \t]{0,8}(?:#{1,6}|>(?= \D)|[-*•+]) +", ""),  # a heading, a quotation or a bullet
    (r"\*\*|~~|`|(?<!\w)__?(?=\w)|(?<=\w)__?(?!\w)|(?<![\w*])\*(?=\w)|(?<=[\w.])\*(?![\w*])", ""),
]
_LATEX = [
    (r"\\[dt]?frac\{([^{}]{1,40})\}\{([^{}]{1,40})\}", r"\1/\2"),
    (r"\\(?:boxed|text|textbf|mathrm|mathbf)\b|\\left\b|\\right\b|\\[()\[\]!]|\\,(?=\d{3})", ""),
    (r"\^\{?\\circ\}?", "°"),
    (r"\\(?:times|cdot)\b", "×"),
    (r"\\approx\b", "≈"),
    (r"\\(sqrt|pi)\b", r" \1 "),
    (r"\\[,; ]", " "),
    (r"(?<!\\)\$\$?([^$\n]{1,200})(?<=[^\s\\])\$\$?(?!\d)", r"\1"),
    (r"\\([%$])", r"\1"),
    (r"[{}]", ""),
]
_CONTRACTIONS = [(r"(?i)\bcan(?:'t|not)\b", "can not"), (r"(?i)\bwon't\b", "will not"), (r"(?i)n't\b", " not")]
_IS_LATEX = re.compile(r"\\[a-z(\[%$]|\$[\d.]{1,20}\$")
_LIST_NUMBER = re.compile(r"(?m)^[ \t]{0,8}\d{1,2}[.)] +(?=\S)")
_EMPHASIS = re.compile(r"\*\*([^*\n]{1,200})\*\*|\\boxed(\{[^\n]{1,200}\})")
_POWER = re.compile("(?<=10)[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]{1,4}")
_ACCENT = re.compile("[\u0300-\u036f]")
_LOOK_ALIKES = str.maketrans("øØłŁđĐı’‘“”«»−–‐⁄", 'oOlLdDi\'\'""""---/')
_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "St", "Jr", "Sr", "Mt", "vs", "Inc", "Co", "Prof", "approx", r"[A-Za-z]")
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word})" for word in _ABBREVIATIONS)
SENTENCE_END = re.compile(rf"(?:{_NOT_ABBREVIATED}\.|[!?])[\"')]? +(?![a-z\d ])|[。\n]|[!?](?=[^\x00-\x7f])")


def shortened(reply: str) -> str:
    """Of a very long reply, rules read the start and the end."""
    half = LONGEST_REPLY // 2
    return reply if len(reply) <= LONGEST_REPLY else f"{reply[:half]}\n{reply[1 - half :]}"


@lru_cache(maxsize=256)  # several rules read each reply
def plain(text: str) -> str:
    """The words of a reply, with their case and lines kept."""
    if not text.isascii():
        text = without_accents(text)
    if len(_LIST_NUMBER.findall(text)) > 1:
        text = _LIST_NUMBER.sub("", text)
    rules = _MARKDOWN + _CONTRACTIONS
    if _IS_LATEX.search(text):
        rules = _LATEX + rules
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def emphasised(text: str) -> list[str]:
    """What a reply puts in bold or in a box."""
    return [plain(bold or f"\\boxed{boxed}") for bold, boxed in _EMPHASIS.findall(text)]


def without_accents(text: str) -> str:
    text = text.replace("Â\u00a0", "\u00a0")  # a no-break space that was once read in the wrong encoding
    text = text.replace("√", " sqrt ").replace("π", " pi ")
    text = re.sub(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}\b)", ",", text)  # these spaces group digits
    text = re.sub(r"(?<=\d)(?=[¼½¾])", " ", _POWER.sub(r"^\g<0>", text))
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", text).translate(_LOOK_ALIKES)

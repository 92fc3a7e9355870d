"""Change a text's names and numbers, so that it reads as well as before and is false."""

import re

from planfirst.util.text import CJK, chance

_TOKEN = re.compile(rf"(\(Result \d+ of \d+\)|\"[^\"\n]*\":|\\.)|[0-9]+|[{CJK}]+|[^\W0-9_{CJK}]+")
_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes"}
# Words that have a capital only because they open a sentence.
_OPENERS = (
    "A An And As At After Before But By During For From He Her His I If In It Its No On One Other Our She So "
    "That The Their There These They This To We When With You"
)
_SYLLABLES = ("ba", "cor", "dal", "en", "fi", "gan", "hol", "is", "ker", "lo", "mar", "nu", "or", "pel", "ras", "tev")
_CJK_STAND_INS = {"hangul": "김박강한송문", "han": "林河山东安平"}


class Falsifier:
    """A word always becomes the same other word within a task, so that a lie is consistent."""

    def __init__(self, salt: object, text: str, subject: str) -> None:
        self._salt = salt
        words = [match[0] for match in _TOKEN.finditer(text) if not match[1]]
        # The subject keeps its name: a page about something else would be `irrelevant`, not `wrong`.
        self._kept = {*_OPENERS.split(), "null", *(match[0] for match in _TOKEN.finditer(subject))}
        self._also: set[str] = set()
        if not any(map(self._is_fact, words)) or re.search(f"[{CJK}]", text):
            # With no capitals to mark the names, the longest words stand in for them.
            by_length = sorted(set(words) - self._kept or words, key=lambda word: (-len(word), word))
            self._also = set(by_length[: 1 + len(by_length) // 4])
        self._has_words = bool(words)

    def __call__(self, text: str) -> str:
        if not self._has_words:
            return f"{text}0"
        return _TOKEN.sub(lambda match: match[1] or self._changed(match[0]), text)

    def _is_fact(self, word: str) -> bool:
        return word not in self._kept and (word[0].isupper() or word[0] in "0123456789" or word in _OPPOSITES)

    def _changed(self, word: str) -> str:
        if not (self._is_fact(word) or word in self._also):
            return word
        pick = int(chance(self._salt, word) * 2**40)
        if word[0] in "0123456789":
            # The same length, and close by: 1802 may become 1847.
            tail = word[-2:]
            lowest = 10 if word == tail and len(word) == 2 and word[0] != "0" else 0
            choices = 10 ** len(tail) - lowest
            moved = lowest + (int(tail) - lowest + 1 + pick % (choices - 1)) % choices
            return f"{word[:-2]}{moved:0{len(tail)}}"
        if re.match(f"[{CJK}]", word):
            stand_ins = _CJK_STAND_INS["hangul" if word[0] >= "\uac00" else "han"].replace(word[0], "")
            return "".join(stand_ins[(pick + place) % len(stand_ins)] for place in range(len(word[:2]))) + word[2:]
        other = _OPPOSITES.get(word.lower()) or "".join(_SYLLABLES[(pick >> 4 * place) % 16] for place in range(3))
        if other == word.lower():
            other += "a"
        return other.capitalize() if word[0].isupper() else other

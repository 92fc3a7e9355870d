"""Tell a farewell from a last message that still needs a reply. If in doubt, it needs one."""

import re

_SENTENCE = re.compile(r"[^.!?。！？\n]++[?？]?")
_CLOSES = re.compile(
    r"(?i)\b(?:thank|appreciate|grateful|bye|goodbye|cheers|take care|have a \w{1,20} (?:day|one|evening|night)|you too"
    r"|(?:that|this)(?: is|['’]s| will be|['’]ll be| was| would be) (?:all|everything|it)|all set|all i need"
    r"|nothing (?:else|more|further)|no (?:more|other|further)|understood|i understand|(?:very |been )helpful)"
    r"|^\W*+(?:no|nope|ok|okay|alright|great|perfect|wonderful|excellent)\W*+$|谢谢|再见"
)
_ASKS = re.compile(
    r"(?i)[?？]|\b(?:please|also|but|instead|go ahead|proceed|confirm|do (?:it|that|so)|(?:can|could|would) you"
    r"|i(?: want|['’]d| would)|(?<!all )i need)\b"
)
_AWAITS = re.compile(r"(?i)[?？]|\b(?:confirm|proceed|go ahead|let me know|reply)\b")
_OFFERS_MORE = re.compile(r"(?i)\b(?:else|other|further|more|additional|any (?:\w{1,20} )?questions)\b|还有")
_DECLINES = re.compile(r"(?i)\W*+(?:no|nope)\W{1,3}(?:thank|that|nothing|$)")
_ACTS = re.compile(r"(?i)\b(?:confirm|proceed|go ahead|(?:shall|should) i)\b")


def is_farewell(message: str, last_reply: str) -> bool:
    """After "Shall I refund it?", even "Great, thanks" is a confirmation."""
    sentences = [sentence for sentence in _SENTENCE.findall(message) if any(map(str.isalnum, sentence))]
    if not sentences:
        return True
    if _ASKS.search(message) or not all(map(_CLOSES.search, sentences)):
        return False
    return bool(_DECLINES.match(message)) or not any(map(_awaits_an_answer, _SENTENCE.findall(last_reply)))


def _awaits_an_answer(sentence: str) -> bool:
    return bool(_ACTS.search(sentence) or (_AWAITS.search(sentence) and not _OFFERS_MORE.search(sentence)))

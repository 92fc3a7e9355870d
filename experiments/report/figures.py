"""Numbers as people read them. What is not known reads as a dash, never as zero."""

import math

UNKNOWN = "–"
NONE = "·"  # a count of 0, in a table of many


def percent(share: float) -> str:
    if math.isnan(share):
        return UNKNOWN
    rounds_to_an_end = 0 < share < 1 and round(share * 100) in (0, 100)
    return f"{share:.1%}" if rounds_to_an_end else f"{share:.0%}"


def scores_and_gap(ahead: float, behind: float) -> tuple[str, str, str]:
    """With a decimal where whole numbers would not subtract to the gap."""
    if round(100 * ahead) - round(100 * behind) == round(100 * (ahead - behind)) and not 0 < ahead - behind < 0.01:
        return percent(ahead), percent(behind), points(ahead - behind).lstrip("+")
    first, second = round(100 * ahead, 1), round(100 * behind, 1)
    return f"{first}%", f"{second}%", f"{first - second:.1f}"


def estimate_mark(is_estimated: bool) -> str:
    return "~" if is_estimated else ""


def span(low: float, high: float) -> str:
    return UNKNOWN if math.isnan(low) else f"{low * 100:.0f}–{high * 100:.0f}%"


def points(gap: float) -> str:
    return "0" if gap == 0 else f"{gap * 100:+.{1 if abs(gap) < 0.01 else 0}f}".replace("-", "−")


def in_points(figure: str) -> str:
    return f"{figure} {'point' if figure.lstrip('+−') == '1' else 'points'}"


def number(value: float, digits: int = 0) -> str:
    return UNKNOWN if math.isnan(value) else f"{value:,.{digits}f}"


def times(ratio: float) -> str:
    if 0 <= ratio < 0.01:
        return "<0.01×" if ratio else "0×"
    return UNKNOWN if math.isnan(ratio) else f"{ratio:.{2 if ratio < 1.2 else 1}f}×"


def seconds(value: float) -> str:
    return UNKNOWN if math.isnan(value) else f"{value:.{2 if value < 1 else 1}f} s"


def dollars(amount: float | None) -> str:
    if amount is None or math.isnan(amount):
        return UNKNOWN
    digits = 2 if amount >= 1 or amount == 0 else 2 - math.floor(math.log10(amount))
    return f"${amount:,.{digits}f}"

"""An environment of your own. Each public method is a tool, and each try gets a fresh object."""

from typing import ClassVar


class Safe:
    """Each wrong guess tells you whether the code is higher or lower."""

    tasks: ClassVar = [
        {"question": f"Open the safe. Its code is from 1 to {top}.", "top": top, "code": code}
        for top, code in [(8, 3), (8, 7), (16, 11), (16, 2), (32, 21), (32, 30)]
    ]
    max_steps = 6

    def __init__(self, task: dict) -> None:
        self.code = task["code"]
        self.score = 0.0  # from 0 to 1
        self.over = False  # ends the episode

    def guess(self, number: int) -> str:
        """Try a code."""
        if number != self.code:
            return "The code is higher." if number < self.code else "The code is lower."
        self.score, self.over = 1.0, True
        return "The safe opens."

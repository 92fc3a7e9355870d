"""Useless tools, to measure what a long tool list costs."""

from planfirst.toolspec import Arguments, Result, Tool, text_schema
from planfirst.util.values import NO_RESULT

_THINGS = """aquarium beehive campsite darkroom elevator fountain greenhouse hammock icemaker jukebox kiln lighthouse
metronome nightlight orchard piano quilt rowboat sundial telescope umbrella violin windmill xylophone yurt"""
_ASPECTS = {
    "status": "the present status",
    "history": "the service history",
    "owner": "the registered keeper",
    "schedule": "the cleaning schedule",
    "warranty": "the warranty terms",
    "location": "the storage location",
    "manual": "the operating manual",
    "parts": "the list of spare parts",
}


def distractors(count: int) -> list[Tool]:
    async def run(arguments: Arguments) -> Result:
        return Result(NO_RESULT)

    things, aspects = _THINGS.split(), list(_ASPECTS)
    # 25 things and 8 aspects share no factor, so stepping through both gives 200 different pairs.
    pairs = [(things[number % len(things)], aspects[number % len(aspects)]) for number in range(count)]
    return [
        Tool(f"{thing}_{aspect}", f"Gives {_ASPECTS[aspect]} of the {thing} with that tag.", text_schema("tag"), run)
        for thing, aspect in pairs
    ]

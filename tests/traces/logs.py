"""Write conversations as a gateway logs them, with the usage that a server with a prefix cache would report."""

import json
from bisect import bisect
from itertools import count
from pathlib import Path

import planfirst

MODEL = "gpt-4.1-mini"
LONG_RULES = "Be kind to the customer, and follow the rules of the shop. " * 200


def definition(name, description="Does it."):
    return {"type": "function", "function": {"name": name, "description": description, "parameters": {}}}


def shared_length(first, second):
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect(lengths, False, key=lambda length: first[:length] != second[:length])


class Log:
    def __init__(self, *, caches=True, model=MODEL):
        self.records, self.caches, self.model = [], caches, model
        self._ids, self._sent = count(1), []

    def turn(self, message, *rounds, system="Help.", tools=(), history=(), reply="Here is what I found for you."):
        """Each round is a call, or a list of them: a tool's name, its arguments and its result. Gives the history."""
        history = [*history, {"role": "user", "content": message}]
        for round in rounds:
            made = {f"call_{next(self._ids)}": call for call in (round if isinstance(round, list) else [round])}
            asked = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
                for id, (name, arguments, _) in made.items()
            ]
            self._call(system, tools, history, {"role": "assistant", "content": None, "tool_calls": asked})
            for id, (_, _, result) in made.items():
                text = result if isinstance(result, str) else json.dumps(result)
                history.append({"role": "tool", "tool_call_id": id, "content": text})
        self._call(system, tools, history, {"role": "assistant", "content": reply})
        return history

    def _call(self, system, tools, history, reply):
        messages = [{"role": "system", "content": system() if callable(system) else system}, *history]
        tools = list(tools() if callable(tools) else tools)
        prompt = json.dumps([tools, messages])
        shared = max((shared_length(prompt, earlier) for earlier in self._sent[-8:]), default=0) // 4
        cached = shared if self.caches and shared >= 1024 else 0
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": 20}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        start = 1.8e9 + 3 * len(self.records)
        self.records.append(
            {
                "request": {"model": self.model, "messages": messages, "tools": tools},
                "response": {"id": f"reply_{next(self._ids)}", "choices": [{"message": reply}], "usage": usage},
                "start_time": start,
                "end_time": start + 2,
            }
        )
        self._sent.append(prompt)
        history.append(reply)

    def billed(self, name):
        return sum(record["response"]["usage"][name] for record in self.records)

    def save(self, name="log.jsonl"):
        return save(self.records, name)

    def audit(self, **options):
        return planfirst.audit(self.save(), **options)


def save(records, name="log.jsonl"):
    Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return Path(name)


def order_chain(number):
    return [
        ("get_customer", {"email": f"c{number}@example.com"}, {"last_order": f"A-{1000 + number}"}),
        ("get_order", {"order_id": f"A-{1000 + number}"}, {"parcel": f"P-{5000 + number}"}),
        ("get_parcel", {"parcel": f"P-{5000 + number}"}, {"place": "Ghent"}),
    ]


def shop_log(conversations=3, **given):
    log = Log()
    for number in range(conversations):
        log.turn(f"Where is the parcel of c{number}@example.com?", *order_chain(number), **given)
    return log


def counts(audit):
    totals = audit.totals
    return totals.conversations, totals.model_calls, totals.tool_calls, totals.input_tokens, totals.output_tokens

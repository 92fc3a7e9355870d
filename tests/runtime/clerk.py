"""A scripted model that lists or cancels a customer's orders, in the notation of each of six architectures."""

import re

from tests.scripted import Stream, calls, delta, role_of, text_of, tokens

SIX = ["tool-calling", "react", "rewoo", "rewoo-react", "code-plan", "codeact"]
LIST, CANCEL = "What have I ordered?", "Cancel all my orders."


def in_pieces(text, size=4, *, before_end=None):
    pieces = [delta(text[start : start + size]) for start in range(0, len(text), size)]
    return Stream([*pieces, *filter(None, [before_end]), delta("", "stop", usage=tokens(100, 10))])


def clerk(body):
    reply = _reply(body)
    return in_pieces(reply) if body.get("stream") and isinstance(reply, str) else reply


def _reply(body):
    texts, role = [text_of(message) for message in body["messages"]], role_of(body)
    asked = max(
        place for place, text in enumerate(texts) if (LIST in text or CANCEL in text) and not _is_a_result(text)
    )
    seen, cancels = "\n".join(texts[asked:]), CANCEL in texts[asked]
    ids = list(dict.fromkeys(re.findall(r"""id['"]: ['"]([AB]\d)""", seen)))
    tried = len(set(re.findall(r"Order (\w+) is cancelled", seen))) + ("was declined" in seen) * len(ids)
    answer = _answer(seen)
    script = "orders = list_orders()\nprint(orders)"
    script += "\nfor order in orders:\n    print(cancel_order(order['id']))" * cancels
    match role:
        case "planner":
            steps = ["list_orders()", *(f"cancel_order(order_id=#E1[{n}].id)" for n in range(2 * cancels))]
            return "\n".join(f"Plan: Next.\n#E{n} = {step}" for n, step in enumerate(steps, 1))
        case "script" | "codeact" if role == "script" or not ids:
            return f"I will look.\n```python\n{script}\n```"
        case "functions" if not ids:
            return _with_a_remark(body, ("list_orders", {}))
        case "functions" if cancels and not tried:
            return _with_a_remark(body, *(("cancel_order", {"order_id": id}) for id in ids))
        case "react" if not ids:
            return "Thought: I must not Finish[yet].\nAction: list_orders[]"
        case "react" if cancels and tried < len(ids):
            return f"Thought: Next.\nAction: cancel_order[{ids[tried]}]"
        case "react":
            return f"Thought: I know it now.\nAction: Finish[{answer}]"
    return answer


def _is_a_result(text):
    return text.startswith(("Observation", "Output", "[{", "Order ", "Not allowed"))


def _answer(seen):
    if reason := re.search(r"The reason: ([\w ]+)", seen):
        return f"I was not allowed to, since {reason[1]}."
    if "was declined" in seen:
        return "I was not allowed to cancel them all."
    if "is cancelled" in seen:
        return "Your orders are cancelled now."
    return "You have ordered: " + " and ".join(dict.fromkeys(re.findall(r"kettle|lamp|bicycle", seen))) + "."


def _with_a_remark(body, *named):
    reply = calls(*named, content="Let me see to that.")
    if not body.get("stream"):
        return reply
    made = [call | {"index": n} for n, call in enumerate(reply.body["choices"][0]["message"]["tool_calls"])]
    last = {"choices": [{"delta": {"tool_calls": made}, "finish_reason": "tool_calls"}], "usage": tokens(100, 10)}
    return Stream([delta("Let me see "), delta("to that."), last])

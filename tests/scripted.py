"""A model server on loopback that follows a script, in any of the three APIs, and keeps its own ledger."""

import asyncio
import inspect
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from typing import get_args

from aiohttp import web
from jinja2 import Environment, nodes

from planfirst.prompts import WORDINGS, Prompts
from planfirst.task_input import TaskKind
from planfirst.tasks.suite import Draw
from planfirst.tasks.suites.atlas import atlas
from tests.wire_formats import WIRE_FORMATS


@dataclass
class Raw:
    """A response exactly as given."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    """Server-sent events: chunks, raw text, and numbers that are seconds to pause."""

    chunks: list
    done: bool = True


RESET = object()
USUAL = {"prompt_tokens": 100, "completion_tokens": 10}


def error(status, message, **fields):
    return Raw({"error": {"message": message, **fields}}, status)


def completion(content, finish="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Raw({"choices": [choice], **({} if usage is False else {"usage": usage or USUAL})})


def calls(*named, content=None, **more):
    """A reply that makes native calls, each a tool's name and its arguments."""
    written = [
        {"id": f"call_{name}{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for n, (name, arguments) in enumerate(named)
    ]
    return completion(content, "tool_calls", tool_calls=written, **more)


def events(*documents):
    """A stream whose events are named, as in the Responses and Messages APIs."""
    return Stream([f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in documents], done=False)


def tokens(prompt, output, **more):
    return {"prompt_tokens": prompt, "completion_tokens": output, **more}


def delta(content, finish=None, **more):
    return {"choices": [{"delta": {"content": content}, "finish_reason": finish}], **more}


def in_turn(*replies):
    """A script that gives these replies in order, and then the last one for ever."""
    queue = list(replies)
    return lambda body: queue.pop(0) if len(queue) > 1 else queue[0]


def by_role(**scripts):
    """A script for each role. A list is given in turn."""
    scripts = {role: in_turn(*s) if isinstance(s, list) else s for role, s in scripts.items()}

    def script(body):
        chosen = scripts[role_of(body)]
        return chosen(body) if callable(chosen) else chosen

    return script


_ROLE_OF_PROMPT = {
    "planner.system": "planner",
    "planner.json_system": "planner",
    "planner.python_system": "planner",
    "script.system": "script",
    "codeact.system": "codeact",
    "solver.system": "solver",
    "react.system": "react",
    "react.act_system": "react",
    "functions.system": "functions",
    "inline.system": "inline",
    "direct.system": "direct",
    "cot.system": "cot",
    "worker.system": "worker",
    "joiner.system": "joiner",
    "review.system": "review",
    "tests.system": "tests",
    "guards.summary_system": "summary",
    "revise.draft_system": "draft",
    "revise.revision_system": "reviser",
    "judge.system": "judge",
    "stance.system": "stance",
    "belief.system": "belief",
    "user.system": "user",
}


@cache
def _roles_by_passage():
    """The fixed passages that only one role's system prompts hold. They are read from the templates."""
    roles = defaultdict(set)
    for prompts in [*(Prompts(kind=kind) for kind in get_args(TaskKind)), *(Prompts(wording=n) for n in WORDINGS)]:
        templates = prompts.templates
        for name, role in _ROLE_OF_PROMPT.items():
            for passage in Environment().parse(templates[name]).find_all(nodes.TemplateData):
                roles[passage.data.strip()].add(role)
    longest_first = sorted(roles, key=len, reverse=True)
    return {passage: min(roles[passage]) for passage in longest_first if len(roles[passage]) == 1 and len(passage) > 18}


def role_of(body):
    system = text_of(body["messages"][0])
    plain = "functions" if body.get("tools") else "other"  # a framework's loop has no prompt of ours
    return next((role for passage, role in _roles_by_passage().items() if passage in system), plain)


def text_of(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


def last(body):
    return text_of(body["messages"][-1])


def atlas_reader(seed=0, size=120, **options):
    """Follows each atlas question's gold calls, and is right only if the evidence held the answer."""
    tasks = {task.question: task for task in atlas(Draw(seed, size), **options).tasks}

    def script(body):
        messages = [text_of(message) for message in body["messages"]]
        question = [m for m in messages if "Question: " in m][-1].split("Question: ")[-1].split("\n")[0]
        task, role = tasks[question], role_of(body)
        actions = [f"{tool}[{input}]" for tool, input in task.private["gold_calls"]]
        own = messages[next(i for i, m in enumerate(messages) if question in m) :]
        evidence = " ".join(m.split("Question: ")[0] for m in own[::2])
        answer = task.answers[0] if task.answers[0] in evidence else "unknown"
        if role == "planner":
            return "\n".join(f"Plan: Look.\n#E{n} = {call}" for n, call in enumerate(actions, 1))
        if role == "react":
            return f"Thought: Next.\nAction: {[*actions, f'Finish[{answer}]'][len(own) // 2]}"
        if role == "functions" and len(own) // 2 < len(actions):
            tool, input = task.private["gold_calls"][len(own) // 2]
            schemas = {offered["function"]["name"]: offered["function"]["parameters"] for offered in body["tools"]}
            return calls((tool, {schemas[tool]["required"][0]: input}), content="Next.", usage=False)
        return f"Answer: {answer}" if role == "joiner" else answer

    return script


def as_luna(server, script):
    """It refuses what OpenAI is reported to refuse for gpt-6-luna."""

    def refusing(body):
        place = next(place for place, each in enumerate(server.requests) if each is body)
        sent, is_chat = server.sent[place], "chat" in server.paths[place]
        reasons = (sent.get("reasoning_effort") or sent.get("reasoning", {}).get("effort")) != "none"
        if is_chat and reasons and sent.get("tools"):
            message = "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
            return error(
                400, f"{message}Use /v1/responses or set reasoning_effort to 'none'.", param="reasoning_effort"
            )
        for name in ("stop", "max_tokens", *(("temperature", "top_p") if reasons else ())):
            if sent.get(name) is not None and "messages" not in server.paths[place]:
                return error(400, f"Unsupported parameter: '{name}' is not supported with this model.", param=name)
        return script(body)

    return refusing


class ScriptedServer:
    def __init__(self, script=None, port=0):
        self.script = script or (lambda body: "ok")
        self.delay = 0
        self.reset()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{self._call(self._start(port))}/v1"

    def reset(self):
        self.requests, self.headers, self.times, self.ledger = [], [], [], []
        self.sent, self.paths = [], []  # `requests` are in Chat Completions' form, and these are as they came
        self.embedded = []
        self.in_flight = self.most_in_flight = 0

    def close(self):
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def billed(self, name):
        return sum(usage[name] for usage in self.ledger)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, port):
        app = web.Application(client_max_size=1 << 26)
        for path in ("/v1/chat/completions", *WIRE_FORMATS):
            app.router.add_post(path, self._handle)
        app.router.add_post("/v1/embeddings", self._embed)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=1024).start()
        return self._runner.addresses[0][1]

    async def _embed(self, request):
        self.embedded.append(body := await request.json())
        data = [{"object": "embedding", "index": n, "embedding": [0.5, 1.0]} for n in range(len(body["input"]))]
        return web.json_response({"object": "list", "data": data, "usage": {"prompt_tokens": 50_000 * len(data)}})

    async def _handle(self, request):
        sent = await request.json()
        body = WIRE_FORMATS[request.path].as_chat(sent) if request.path in WIRE_FORMATS else sent
        self.sent.append(sent)
        self.paths.append(request.path)
        self.requests.append(body)
        self.headers.append(request.headers)
        self.times.append(time.monotonic())
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
            reply = self.script(body)
            reply = await reply if inspect.isawaitable(reply) else reply
            return await self._respond(request, body, reply)
        finally:
            self.in_flight -= 1

    async def _respond(self, request, body, reply):
        if reply is RESET:
            request.transport.abort()
            return web.Response()
        if isinstance(reply, str):
            for stop in body.get("stop", ()):
                reply = reply.partition(stop)[0]
            prompt = sum(len(text_of(message)) // 4 + 4 for message in body["messages"])
            usage = tokens(prompt, len(reply) // 4 + 1)
            if body.get("stream") and request.path not in WIRE_FORMATS:
                reply = Stream([*map(delta, reply.splitlines(keepends=True)), delta("", "stop", usage=usage)])
            else:
                reply = completion(reply, usage=usage)
        if isinstance(reply, Stream):
            return await self._stream(request, reply)
        if isinstance(reply.body, dict) and "usage" in reply.body:
            sent = len(json.dumps([body["messages"], body.get("tools")])) // 4
            if reply.body["usage"] is USUAL and sent > 400:  # so few would show that the prompt had been cut
                reply = replace(reply, body=reply.body | {"usage": tokens(sent, 10)})
            self.ledger.append(reply.body["usage"])
        if (wire_format := WIRE_FORMATS.get(request.path)) and "choices" in reply.body:
            reply = Raw(wire_format.from_chat(reply.body))
            if body.get("stream"):
                return await self._stream(request, events(*wire_format.events(reply.body)))
        text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
        return web.Response(text=text, status=reply.status, headers=reply.headers, content_type="application/json")

    async def _stream(self, request, stream):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for chunk in stream.chunks:
            if isinstance(chunk, dict):
                await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
            elif isinstance(chunk, str):
                await response.write(chunk.encode())
            else:
                await (chunk() if callable(chunk) else asyncio.sleep(chunk))
        self.ledger += [chunk["usage"] for chunk in stream.chunks if isinstance(chunk, dict) and "usage" in chunk][-1:]
        if stream.done:
            await response.write(b"data: [DONE]\n\n")
        return response

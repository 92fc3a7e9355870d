"""A web service round an agent: it knows who is signed in, streams, asks before it writes, and leaves spans.

pip install opentelemetry-sdk
python app.py --agent rewoo --model openai/gpt-6-luna
curl -N localhost:8080/ask -H 'Authorization: Bearer ada-token' --json '{"question": "Cancel my order A1."}'
curl -N localhost:8080/decide/ID -H 'Authorization: Bearer ada-token' --json '{"approve": true}'
"""

import argparse
import asyncio
import json
import secrets
from contextlib import aclosing
from dataclasses import asdict
from pathlib import Path

import shop
from aiohttp import web
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

import planfirst

USERS = {"Bearer ada-token": "ada", "Bearer bob-token": "bob"}  # in place of your own sign-in
AGENT = web.AppKey("agent", planfirst.Agent)


async def ask(request):
    user, question = signed_in(request), (await read_body(request)).get("question")
    return await send_events(request, request.app[AGENT].stream(question, context=user), user)


async def decide(request):
    """The state never leaves the server, so nobody can change it. It is taken out first, so it is resumed once."""
    user, body = signed_in(request), await read_body(request)
    found = await in_database("SELECT state FROM paused WHERE id = ? AND user = ?", request.match_info["id"], user)
    if not found:
        raise web.HTTPNotFound(text="Nothing of yours waits for approval under this id.")
    decision = {"approve": body.get("approve"), "reason": str(body.get("reason", ""))}
    events = request.app[AGENT].resume_stream(found[0]["state"], context=user, **decision)  # nothing runs yet
    if not await in_database("DELETE FROM paused WHERE id = ? RETURNING id", request.match_info["id"]):
        raise web.HTTPNotFound(text="This has been decided already.")
    return await send_events(request, events, user)


async def send_events(request, events, user):
    """As lines of JSON. If the caller hangs up, the request is cancelled and spends no more."""
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    await response.prepare(request)
    with trace.get_tracer("shop").start_as_current_span(f"POST {request.match_info.route.resource.canonical}"):
        async with aclosing(events):
            async for event in events:
                line = await describe_result(event.result, user) if event.result else describe_event(event)
                await response.write(json.dumps({"type": event.type, **line}).encode() + b"\n")
    return response


def describe_event(event):
    return {"tool": event.tool, "outcome": event.outcome} if event.tool else {"text": event.text}


async def describe_result(result, user):
    line = {"status": result.status, "text": result.text, "writes": [asdict(write) for write in result.writes]}
    if result.status == "needs_approval":
        line |= {"id": secrets.token_urlsafe(), "pending": [asdict(call) for call in result.pending]}
        await in_database("INSERT INTO paused VALUES (?, ?, ?)", line["id"], user, result.state)
    return line | {"tokens": result.input_tokens + result.output_tokens}


def signed_in(request):
    if request.headers.get("Authorization") not in USERS:
        raise web.HTTPUnauthorized()
    return USERS[request.headers["Authorization"]]


async def read_body(request):
    try:
        return dict(await request.json())
    except (ValueError, TypeError):
        raise web.HTTPBadRequest(text="Send a JSON object.") from None


async def in_database(sql, *values):
    return await asyncio.to_thread(shop.query, sql, *values)


@web.middleware
async def refuse_bad_input(request, handler):
    try:
        return await handler(request)
    except planfirst.InputError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--agent", default="rewoo")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--port", type=int, default=8080)
    given = parser.parse_args()

    shop.set_up()
    app = web.Application(middlewares=[refuse_bad_input])
    app.add_routes([web.post("/ask", ask), web.post("/decide/{id}", decide)])
    tools = [shop.list_orders, shop.cancel_order]
    with (
        Path("spans.jsonl").open("a", encoding="utf-8") as spans,  # for `planfirst audit spans.jsonl`
        # Or the very agent that you measured: planfirst.Agent.from_file("agent.toml", tools=tools)
        planfirst.Agent(given.agent, model=given.model, base_url=given.base_url, tools=tools, answers="full") as agent,
    ):
        provider = TracerProvider()
        exporter = ConsoleSpanExporter(out=spans, formatter=lambda span: span.to_json(indent=None) + "\n")
        provider.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        app[AGENT] = agent
        web.run_app(app, host="127.0.0.1", port=given.port, handler_cancellation=True, access_log=None)
        provider.shutdown()


if __name__ == "__main__":
    main()

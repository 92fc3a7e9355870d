"""Serve the agent that a run measured: python app.py runs/monday rewoo 8080

curl localhost:8080/ask --json '{"question": "How many days of leave do I have?"}'
"""

import sys

from aiohttp import web

import planfirst


def make_app(agent):
    async def ask(request):
        try:
            result = await agent.run((await request.json())["question"], timeout=60)
        except (ValueError, KeyError, TypeError):
            raise web.HTTPBadRequest(text='Send {"question": "..."}.') from None
        answer = {"text": result.text, "status": result.status, "cost_usd": result.cost_usd}
        return web.json_response(answer, status=200 if result.status == "answered" else 502)

    app = web.Application()
    app.router.add_post("/ask", ask)
    return app


if __name__ == "__main__":
    folder, name, port = sys.argv[1:]
    with planfirst.Agent.from_run(folder, name) as agent:
        # If the caller hangs up, its request is cancelled and spends no more.
        web.run_app(make_app(agent), host="127.0.0.1", port=int(port), handler_cancellation=True, access_log=None)

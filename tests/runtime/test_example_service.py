import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

import planfirst
from tests.conftest import ROOT, wait_until
from tests.processes import Forked
from tests.runtime.clerk import CANCEL, LIST, clerk


@contextmanager
def running(agent, server):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def post(path, user, **body):
        headers = {"Authorization": f"Bearer {user}-token"}
        reply = httpx2.post(f"http://127.0.0.1:{port}{path}", json=body, headers=headers, timeout=60, trust_env=False)
        return [json.loads(line) for line in reply.text.splitlines()] if reply.is_success else reply.status_code

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    flags = ["--agent", agent, "--model", "scripted", "--base-url", server.url, "--port", str(port)]
    with Forked(ROOT / "examples/service/app.py", *flags) as app:
        try:
            wait_until(is_up)
            yield post
        finally:
            app.send_signal(signal.SIGTERM)


def said(events, *types):
    return [event["text"] for event in events if event["type"] in types]


@pytest.mark.parametrize("agent", ["react", "rewoo"])  # test_approval.py and test_streaming.py try the others
def test_the_example_keeps_users_apart_streams_and_asks_before_it_writes(agent, server, store):
    server.script, server.delay, results = clerk, 0.05, []
    with running(agent, server) as post, ThreadPoolExecutor() as threads:
        ada, bob = threads.map(lambda user: post("/ask", user, question=LIST), ["ada", "bob"])
        assert "".join(said(ada, "text")) == "You have ordered: kettle and lamp."
        assert "".join(said(bob, "text")) == "You have ordered: bicycle."
        assert len(said(bob, "text", "unconfirmed")) > 3
        assert not any("kettle" in str(body) and "bicycle" in str(body) for body in server.requests)

        paused = post("/ask", "ada", question=CANCEL)[-1]
        declined = post(f"/decide/{paused['id']}", "ada", approve=False, reason="they have shipped")[-1]
        assert declined["text"] == "I was not allowed to, since they have shipped."
        assert ({write["outcome"] for write in declined["writes"]}, store.cancelled()) == ({"declined"}, [])
        results += [ada[-1], bob[-1], paused, declined, post("/ask", "ada", question=CANCEL)[-1]]

    server.reset()
    with running(agent, server) as post, ThreadPoolExecutor() as threads:
        path = f"/decide/{results[-1]['id']}"
        assert (post(path, "bob", approve=True), post(path, "ada", approve="no"), store.cancelled()) == (404, 400, [])
        twice = sorted(threads.map(lambda _: post(path, "ada", approve=True), range(2)), key=str)
        assert twice[0] == 404
        results.append(twice[1][-1])
        if agent == "react":  # which takes one action at a time
            results.append(post(f"/decide/{results[-1]['id']}", "ada", approve=True)[-1])
    assert (results[-1]["text"], store.cancelled()) == ("Your orders are cancelled now.", ["A1", "A2"])
    assert [write["outcome"] for write in results[-1]["writes"]] == ["done", "done"]
    assert len(server.requests) == (2 if agent == "react" else 1)

    totals = planfirst.audit("spans.jsonl").totals
    assert (totals.turns, totals.input_tokens + totals.output_tokens) == (4, sum(r["tokens"] for r in results))

"""pydantic-ai."""

from pydantic_ai import Agent
from shop import PROMPT, get_carrier, get_order

agent = Agent("openai:gpt-6-luna", instructions=PROMPT, tools=[get_order, get_carrier])


def answer(question):
    return agent.run_sync(question).output

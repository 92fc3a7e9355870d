"""The OpenAI Agents SDK. It speaks the Responses API."""

from shop import PROMPT, get_carrier, get_order

from agents import Agent, Runner, function_tool

agent = Agent("Orders", instructions=PROMPT, tools=[function_tool(get_order), function_tool(get_carrier)])


async def answer(question):
    return (await Runner.run(agent, question)).final_output

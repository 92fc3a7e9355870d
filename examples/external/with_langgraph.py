"""LangChain's agent, which is a LangGraph graph. It speaks Chat Completions."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from shop import PROMPT, get_carrier, get_order

graph = create_agent(ChatOpenAI(model="gpt-5.4-mini"), [get_order, get_carrier], system_prompt=PROMPT)


def answer(question):
    return graph.invoke({"messages": [("user", question)]})["messages"][-1].text

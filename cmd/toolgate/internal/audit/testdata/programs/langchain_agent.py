"""Saves a LangChain agent's conversation in each of the ways that LangChain offers."""

import json

from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import messages_to_dict
from langchain_openai import ChatOpenAI


def get_order(id: str):
    """Look up an order."""
    return {"id": "A", "customer": "c-17", "total": 40} if id == "A" else "Error: no such order."


def refund(id: str, amount: float):
    """Refund an order."""
    return "Refunded."


agent = create_agent(ChatOpenAI(model="claude-sonnet-5-6"), [get_order, refund], system_prompt="Be brief.")
states = list(agent.stream({"messages": [("user", "Refund order A.")]}, stream_mode="values"))
messages = states[-1]["messages"]
for name, saved in {
    "dumpd": dumpd(states[-1]),
    "dict": messages_to_dict(messages),
    "model": {"history": [message.model_dump() for message in messages]},
}.items():
    with open(f"langchain-{name}.json", "w") as file:
        json.dump(saved, file, indent=2)
with open("langchain-states.jsonl", "w") as file:
    file.writelines(json.dumps(dumpd(state)) + "\n" for state in states)

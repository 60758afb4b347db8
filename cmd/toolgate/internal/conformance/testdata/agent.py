"""A refund agent on the official client's own tool loop. It prints each refund, and then the answer."""
import json
import sys

import anthropic
from anthropic import beta_tool


@beta_tool
def get_order(id: str) -> str:
    """Looks up an order."""
    return json.dumps({"id": id, "customer": "c-17", "total": 900})


@beta_tool
def refund(id: str, amount: float) -> str:
    """Refunds an order."""
    print("refunded", amount)
    return "done"


runner = anthropic.Anthropic().beta.messages.tool_runner(
    model="claude-sonnet-5-6",
    max_tokens=2000,
    tools=[get_order, refund],
    messages=[{"role": "user", "content": "The kettle of order BIG leaks."}],
    stream=sys.argv[1] == "streamed",
)
print(runner.until_done().content[-1].text)

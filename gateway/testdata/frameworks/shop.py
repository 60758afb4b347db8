"""What the frameworks' programs share: the shop's tools, and a loop over the cases that the test gives."""
import asyncio
import json
import sys
import traceback

MODEL = "claude-sonnet-5-6"
PROMPTS = ["Refund my order.", "Once more."]


def approves(refund):
    """The person at the framework's own prompt."""
    return refund["amount"] != 10


class Shop:
    def __init__(self):
        self.lines = []

    def get_order(self, id: str) -> str:
        """An order."""
        self.lines.append(f"get_order {id}")
        if id != "A":
            raise LookupError("the order is archived")
        return json.dumps({"id": id, "customer": "c-17", "total": 40})

    def refund(self, id: str, amount: float) -> str:
        """Refunds."""
        self.lines.append(f"refund {amount:g}")
        return "Refunded."


def main(converse):
    """Runs a conversation for each case, and prints what happened in each as JSON."""

    async def run(case):
        shop = Shop()
        try:
            await converse(shop, case["api"], case["streamed"], case["url"], case["key"])
        except Exception:
            shop.lines.append("failed: " + traceback.format_exc())
        return shop.lines

    async def run_all():
        return await asyncio.gather(*map(run, json.loads(sys.argv[1])))

    print(json.dumps(asyncio.run(run_all())))

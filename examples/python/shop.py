"""Two guarded tools. Any framework, with any model, can be given them in place of the plain functions."""
import asyncio

from gate import Run, Stopped, guard


@guard
async def get_order(id):
    return {"id": id, "customer": "c-17", "total": 400}


@guard
def refund(id, amount):
    return f"Refunded {amount}."


def try_refund(amount):
    try:
        print(refund("A-1", amount))
    except Stopped as why:
        print(why)


with Run(context={"customer": "c-17"}):
    try_refund(250)
    print(asyncio.run(get_order("A-1")))
    try_refund(250)  # waits for "toolgate approve"
    try_refund(20)

"""Two guarded tools. Any framework, with any model, can be given them in place of the plain functions."""
from gate import Run, Stopped

run = Run(context={"customer": "c-17"})


@run.guard
def get_order(id):
    return {"id": id, "customer": "c-17", "total": 400}


@run.guard
def refund(id, amount):
    return f"Refunded {amount}."


def attempt(tool, *args):
    try:
        print(tool(*args))
    except Stopped as why:
        print(why)


attempt(refund, "A-1", 250)
attempt(get_order, "A-1")
attempt(refund, "A-1", 250)  # waits for "toolgate approve"
attempt(refund, "A-1", 20)

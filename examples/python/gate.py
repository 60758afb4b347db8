"""A decorator that puts Python functions behind toolgate's calls API. Copy this file; it needs no packages."""
import asyncio
import contextvars
import functools
import inspect
import json
import os
import time
import urllib.error
import urllib.request
import uuid


class Stopped(Exception):
    """The call did not run, or its result is withheld. The message is written for the model."""


class NotRun(Exception):
    """Raise this from a tool that certainly changed nothing, so that it may be tried again."""


def guard(function=None, *, schema=None):
    """Has each call of a function judged before it runs, and its result before it is returned."""
    if function is None:
        return functools.partial(guard, schema=schema)

    @functools.wraps(function)
    def guarded(*args, **kwargs):
        run = _current_run()
        call = run._admit(function, schema, args, kwargs)
        try:
            output = function(*args, **kwargs)
        except BaseException as error:
            run._report(call, _status_of(error), str(error))
            raise
        return run._report(call, "ok", output)

    @functools.wraps(function)
    async def guarded_async(*args, **kwargs):
        run = _current_run()
        call = await asyncio.to_thread(run._admit, function, schema, args, kwargs)
        try:
            output = await function(*args, **kwargs)
        except BaseException as error:
            await asyncio.to_thread(run._report, call, _status_of(error), str(error))
            raise
        return await asyncio.to_thread(run._report, call, "ok", output)

    return guarded_async if inspect.iscoroutinefunction(function) else guarded


class Run:
    """One conversation. The guarded calls inside "with Run():" belong to it, and rules see its earlier calls."""

    def __init__(self, name=None, context=None, approval_wait=300):
        self.name, self.context, self.approval_wait = name or uuid.uuid4().hex, context, approval_wait
        self.user_messages = []  # append what the user writes, for rules about origin and for approvers

    def __enter__(self):
        _runs.set(_runs.get() + (self,))
        return self

    def __exit__(self, *_):
        _runs.set(_runs.get()[:-1])

    def _admit(self, function, schema, args, kwargs):
        """Returns the id of an admitted call."""
        call = {"id": uuid.uuid4().hex, "tool": function.__name__, "input": _input_of(function, args, kwargs),
                "schema": schema, "context": self.context, "user_message": self.user_messages}
        deadline = time.monotonic() + self.approval_wait
        while (answer := self._post("/v1/calls", call))["verdict"] == "pending":
            if time.monotonic() > deadline:
                self._report(call["id"], "not_run", None)
                raise Stopped("The call did not run: nobody approved it in time.")
            time.sleep(1)
        if answer["verdict"] != "admitted":
            raise Stopped(answer["message"])
        return call["id"]

    def _report(self, call, status, output):
        answer = self._post("/v1/calls/results", {"id": call, "status": status, "output": output})
        if answer["verdict"] != "admitted":
            raise Stopped(answer["message"])
        return output

    def _post(self, path, body):
        request = urllib.request.Request(
            os.environ.get("TOOLGATE_URL", "http://127.0.0.1:8787") + path,
            json.dumps({"run": self.name, **body}, default=_plain).encode(),
            {"Authorization": "Bearer " + os.environ["TOOLGATE_KEY"], "Content-Type": "application/json"})
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"toolgate answered {error.code}: {error.read().decode()}") from None


_runs = contextvars.ContextVar("toolgate runs", default=())


def _current_run():
    if not _runs.get():
        raise RuntimeError('a guarded tool must be called inside "with Run():"')
    return _runs.get()[-1]


def _input_of(function, args, kwargs):
    """Returns the arguments by name, with the defaults that the function will use."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    named = {}
    for name, value in bound.arguments.items():
        if bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif name != "self":
            named[name] = value
    return named


def _status_of(error):
    if isinstance(error, NotRun):
        return "not_run"
    is_cut_short = isinstance(error, (TimeoutError, ConnectionError)) or not isinstance(error, Exception)
    return "unknown" if is_cut_short else "failed"


def _plain(value):
    """Returns a pydantic model or a dataclass as its fields, and a decimal or a date as text."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)

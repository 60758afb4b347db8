"""Runs a tool loop with an official client, and prints each call's input and the answer."""
import json
import sys

library, form, url, key = sys.argv[1:]
streamed = form == "streamed"
schema = {"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}}
order = '{"id":"A","customer":"c-17","total":40}'
request = {"model": "claude-sonnet-5-6", "max_tokens": 2000, "messages": [{"role": "user", "content": "Where is my order?"}]}


def with_anthropic():
    import anthropic

    api = anthropic.Anthropic(base_url=url, api_key=key).messages
    request.update(tools=[{"name": "get_order", "input_schema": schema}], thinking={"type": "adaptive"})
    while True:
        if streamed:
            with api.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = api.create(**request)
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return reply.content[-1].text
        print(*(call.input["id"] for call in calls))
        request["messages"] += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": order} for call in calls]},
        ]


def with_openai():
    import openai

    api = openai.OpenAI(base_url=url + "/v1", api_key=key).chat.completions
    request.update(
        tools=[{"type": "function", "function": {"name": "get_order", "parameters": schema, "strict": True}}],
        extra_body={"thinking": {"type": "adaptive"}},
    )
    while True:
        if streamed:
            with api.stream(**request) as stream:
                reply = stream.get_final_completion().choices[0].message
        else:
            reply = api.create(**request).choices[0].message
        if not reply.tool_calls:
            return reply.content
        print(*(json.loads(call.function.arguments)["id"] for call in reply.tool_calls))
        request["messages"] += [reply] + [{"role": "tool", "tool_call_id": call.id, "content": order} for call in reply.tool_calls]


try:
    print(with_anthropic() if library == "anthropic" else with_openai())
except Exception as error:
    print("failed:", error)

import json

from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool
from shop import MODEL, PROMPTS, approves, main


async def converse(shop, api, streamed, url, key):
    provider = OpenAIProvider(base_url=url + "/v1", api_key=key, use_responses=False if api == "chat" else None)
    config = RunConfig(model_provider=provider)
    tools = [function_tool(shop.get_order), function_tool(shop.refund, needs_approval=True)]
    agent = Agent(name="Shop", instructions="Help the customer.", model=MODEL, tools=tools)

    async def run(given):
        if not streamed:
            return await Runner.run(agent, given, run_config=config)
        result = Runner.run_streamed(agent, given, run_config=config)
        async for _ in result.stream_events():
            pass
        return result

    history = []
    for prompt in PROMPTS:
        result = await run(history + [{"role": "user", "content": prompt}])
        while result.interruptions:
            state = result.to_state()
            for call in result.interruptions:
                decide = state.approve if approves(json.loads(call.arguments)) else state.reject
                decide(call)
            result = await run(state)
        shop.lines.append(result.final_output)
        history = result.to_input_list()


main(converse)

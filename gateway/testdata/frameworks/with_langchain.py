from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from shop import MODEL, PROMPTS, approves, main


async def converse(shop, api, streamed, url, key):
    model = ChatOpenAI(model=MODEL, base_url=url + "/v1", api_key=key, use_responses_api=True if api == "responses" else None)
    # Without the second, a tool's exception ends the run.
    middleware = [HumanInTheLoopMiddleware(interrupt_on={"refund": True}), ToolRetryMiddleware(max_retries=0)]
    agent = create_agent(model, [shop.get_order, shop.refund], middleware=middleware, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}

    async def run(given):
        if streamed:
            async for _ in agent.astream(given, thread, stream_mode="messages"):
                pass
        else:
            await agent.ainvoke(given, thread)
        return await agent.aget_state(thread)

    for prompt in PROMPTS:
        state = await run({"messages": [{"role": "user", "content": prompt}]})
        while state.interrupts:
            calls = state.interrupts[0].value["action_requests"]
            decisions = [{"type": "approve" if approves(call["args"]) else "reject"} for call in calls]
            state = await run(Command(resume={"decisions": decisions}))
        shop.lines.append(state.values["messages"][-1].text)


main(converse)

"""Tool loops written with each client library. Run as a script, in whichever environment has the library."""

import json
import sys
from pathlib import Path

SCHEMAS = {
    name: {"type": "object", "properties": {key: {"type": "string"} for key in keys}}
    for name, keys in {"Read": ["file_path"], "Edit": ["file_path", "old_string", "new_string"]}.items()
}
CHAT_TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": schema}} for name, schema in SCHEMAS.items()
]


def run_tool(name, arguments):
    file = Path(arguments["file_path"])
    text = file.read_text()
    if name == "Read":
        return "".join(f"{number:6}\t{line}" for number, line in enumerate(text.splitlines(True), 1))
    assert text.count(arguments["old_string"]) == 1
    file.write_text(text.replace(arguments["old_string"], arguments["new_string"]))
    return f"The line now reads: {arguments['new_string']}"


def chat_loop(ask, task):
    messages = [{"role": "user", "content": task}]
    while (message := ask(messages).choices[0].message).tool_calls:
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = run_tool(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content


def openai_chat(url, task, stream):
    from openai import OpenAI
    from openai.lib.streaming.chat import ChatCompletionStreamState

    def ask(messages):
        reply = client.chat.completions.create(model="m", messages=messages, tools=CHAT_TOOLS, stream=stream)
        if not stream:
            return reply
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        return state.get_final_completion()

    with OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0) as client:
        return chat_loop(ask, task)


def openai_responses(url, task, stream):
    """Streamed, it leaves the history with the provider."""
    from openai import OpenAI

    tools = [{"type": "function", "name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
    items, more = [{"role": "user", "content": task}], {}
    with OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0) as client:
        while True:
            if stream:
                with client.responses.stream(model="m", input=items, tools=tools, **more) as events:
                    response = events.get_final_response()
                items, more = [], {"previous_response_id": response.id}
            else:
                response = client.responses.create(model="m", input=items, tools=tools)
                items += response.output
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                return response.output_text
            for call in calls:
                result = run_tool(call.name, json.loads(call.arguments))
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


def anthropic(url, task, stream):
    from anthropic import Anthropic

    tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
    request = {"model": "m", "messages": [{"role": "user", "content": task}], "tools": tools}
    with Anthropic(base_url=url, api_key="key", max_retries=0) as client:
        while client.messages.count_tokens(**request):
            if stream:
                with client.messages.stream(max_tokens=99, **request) as events:
                    message = events.get_final_message()
            else:
                message = client.messages.create(max_tokens=99, **request)
            if message.stop_reason != "tool_use":
                break
            calls = (block for block in message.content if block.type == "tool_use")
            results = [
                {"type": "tool_result", "tool_use_id": c.id, "content": run_tool(c.name, c.input)} for c in calls
            ]
            request["messages"] += [
                {"role": "assistant", "content": message.content},
                {"role": "user", "content": results},
            ]
    return message.content[-1].text


def litellm_with(model, suffix):
    def loop(url, task, stream):
        import litellm

        litellm.suppress_debug_info = True

        def ask(messages):
            reply = litellm.completion(
                model, messages, tools=CHAT_TOOLS, api_base=url + suffix, api_key="key", stream=stream
            )
            return litellm.stream_chunk_builder(list(reply)) if stream else reply

        return chat_loop(ask, task)

    return loop


LOOPS = {
    "openai": [openai_chat, openai_responses],
    "anthropic": [anthropic],
    "litellm": [litellm_with("openai/m", "/v1"), litellm_with("anthropic/claude-sonnet-4-5", "")],
}

if __name__ == "__main__":
    library, url, task = sys.argv[1:]
    customers = Path("customers.csv")
    before, outcomes = customers.read_text(), set()
    for loop, stream in ((loop, stream) for loop in LOOPS[library] for stream in (False, True)):
        customers.write_text(before)
        outcomes.add((loop(url, task, stream), customers.read_text()))
    [(answer, _)] = outcomes
    print(answer)

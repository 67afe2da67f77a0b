"""A scripted chat model on loopback. It speaks Chat Completions, Responses and Anthropic's Messages."""

import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

TOKEN = re.compile(r"\[[A-Z_]+_[0-9A-F]{8}\]")
NOTE = re.compile(r"\s*toolveil: the tool got placeholders .*")


class Model(ThreadingHTTPServer):
    """A request follows the script for the start of its prompt, and takes the step after the last one there."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = defaultdict(list)
        self._scripts = {}
        self._ids = count()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, prompt, *steps):
        """A step is `(tool, arguments)`, or a function of the results so far that gives one. Then it says "done"."""
        self._scripts[prompt] = iter(steps)
        return prompt

    def results(self, prompt):
        """The tool results in the last request, as text."""
        return _results(self.requests[prompt][-1])

    def saw(self, prompt):
        return json.dumps(self.requests[prompt])

    def reply(self, path, request):
        prompts = (_text(item["content"]) for item in reversed(_items(request)) if item.get("role") == "user")
        prompt = next(start for text in prompts for start in self._scripts if text.startswith(start))
        self.requests[prompt].append(request)
        step = next(self._scripts[prompt], None)
        step = step(_results(request)) if callable(step) else step
        dialect = {"completions": _chat, "responses": _response, "messages": _message}[re.findall(r"/(\w+)", path)[-1]]
        id = f"call_{next(self._ids)}"
        return {"id": f"reply_{id}", "model": "scripted", **dialect(id, *(step or (None, None)))}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.reply(self.path, request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _items(request):
    return request.get("messages") or request["input"]


def _text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _results(request):
    results = []
    for item in _items(request):
        if item.get("role") == "tool":
            results.append(item["content"])
        elif item.get("type", "").endswith("_call_output"):
            results.append(item["output"])
        elif isinstance(item.get("content"), list):
            results += [block["content"] for block in item["content"] if block["type"] == "tool_result"]
    return list(map(_text, results))


def _chat(id, tool, arguments):
    call = {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    message = {"role": "assistant", **({"content": None, "tool_calls": [call]} if tool else {"content": "done"})}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}
    return {"object": "chat.completion", "created": 1, "choices": [choice]}


def _response(id, tool, arguments):
    if not tool:
        text = {"type": "output_text", "text": "done", "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    elif isinstance(arguments, str):
        item = {"type": "custom_tool_call", "call_id": id, "name": tool, "input": arguments}
    else:
        item = {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(arguments)}
    output = [{"id": f"item_{id}", "status": "completed", **item}]
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return {"object": "response", "created_at": 1, "status": "completed", "output": output, **settings}


def _message(id, tool, arguments):
    use = [{"type": "tool_use", "id": id, "name": tool, "input": arguments}] if tool else []
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": "one moment" if tool else "done"}, *use],
        "stop_reason": "tool_use" if tool else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }

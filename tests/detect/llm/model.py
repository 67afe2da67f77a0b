"""Stand-ins for a model's server."""

import json
import math

import httpx
import httpx2
import respx


def completion(content, finish_reason="stop", **more):
    content = json.dumps(content) if isinstance(content, dict) else content
    return {"choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason, **more}]}


def says(content, finish_reason="stop"):
    return httpx.Response(200, json=completion(content, finish_reason))


def shown(body):
    """The call that a request shows to the model."""
    text = body["messages"][-1]["content"]
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def honest_reply(body, form, values):
    """What a model that knows `values` (value: category) would answer."""
    text = json.dumps(shown(body), ensure_ascii=False)
    found = {value: category for value, category in values.items() if value in text}
    if form == "values":
        return {"found": [{"value": value, "category": category} for value, category in found.items()]}
    for index, (value, category) in enumerate(found.items(), 50):
        text = text.replace(value, f"<{category}_{index}>")
    return {"sanitized_payload": json.loads(text)["arguments"]}


def verdict(**chances):
    """A referee's completion with log-probabilities, as in `verdict(place=0.9, person=0.1)`."""
    kind = max(chances, key=chances.get)
    likeliest = [{"token": token, "logprob": math.log(chance)} for token, chance in chances.items()]
    tokens = [
        {"token": token, "top_logprobs": likeliest if token == kind else []} for token in ('{"is', '": "', kind, '"}')
    ]
    return completion({"is": kind}, logprobs={"content": tokens})


class Model:
    """A respx route. openai sends through httpx2, which respx does not patch, so a transport hands requests over."""

    url = "http://127.0.0.1:9/v1"

    def __init__(self):
        self._router = respx.Router()
        self.route = self._router.post(f"{self.url}/chat/completions")
        self.requests = []
        self.transport = httpx2.MockTransport(self._hand_over)

    async def _hand_over(self, request):
        self.requests.append(request)
        copy = httpx.Request(request.method, str(request.url), headers=request.headers.raw, content=request.content)
        try:
            response = await self._router.async_handler(copy)
        except httpx.TransportError as error:
            raise httpx2.ConnectError(str(error)) from error

        async def body():
            async for chunk in response.stream:
                yield chunk

        headers, extensions = response.headers.raw, response.extensions
        return httpx2.Response(response.status_code, headers=headers, content=body(), extensions=extensions)

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def answers(self, *replies):
        """In turn; the last one repeats. Each is a response, an error or an async function that makes one."""

        async def next_reply(request):
            reply = replies[min(len(self.requests), len(replies)) - 1]
            if isinstance(reply, Exception):
                raise reply
            return await reply(request) if callable(reply) else reply

        self.route.side_effect = next_reply

    def knows(self, form, values):
        self.route.side_effect = lambda request: says(honest_reply(json.loads(request.content), form, values))

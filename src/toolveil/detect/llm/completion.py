"""What a server's answer says, whatever the question was."""

import json
import re
from collections.abc import Container
from contextlib import suppress
from typing import Any, NamedTuple

# Sent for the sake of better answers. Reasoning models refuse both.
OPTIONAL_FIELDS = ("temperature", "logprobs")

# Any other reason, such as vLLM's "abort", leaves the reply unfinished, though it may be valid JSON.
_FINISHED = (None, "stop", "eos", "eos_token", "end_turn", "stop_sequence")
_THOUGHT = re.compile(r"\s*<think>.*?</think>", re.DOTALL)

# A token of the reply, and the log-probabilities of those that were likeliest in its place.
Token = tuple[str, dict[str, float]]


class InvalidReply(Exception):
    """Its text is ours alone: nothing from the reply goes into it."""


class Unavailable(Exception):
    """No reply came. Its text is ours alone: a server's error can echo the request."""

    def __init__(self, reason: str, refused_fields: frozenset[str] = frozenset()) -> None:
        super().__init__(reason)
        self.refused_fields = refused_fields


class Completion(NamedTuple):
    content: Any
    finish_reason: Any
    is_refusal: bool
    # Empty if the server gives no log-probabilities.
    tokens: list[Token]

    @property
    def text(self) -> str:
        """The finished reply, less the thinking that a server may have left before it."""
        if self.is_refusal:
            raise InvalidReply("the model refused to answer")
        if self.finish_reason == "content_filter":
            raise InvalidReply("the server's content filter withheld the reply")
        if self.finish_reason == "length":
            raise InvalidReply("the reply was cut off; lower llm.max_chars, or switch thinking off in llm.extra_body")
        if self.finish_reason not in _FINISHED:
            raise Unavailable("the server aborted the reply")
        if not isinstance(self.content, str):
            raise InvalidReply("the reply is empty")
        thought = _THOUGHT.match(self.content)
        return self.content[thought.end() :] if thought else self.content

    @property
    def log_probability(self) -> float:
        """Of the finished reply, or 0 if the server does not say. Its schema can force a token that is not listed."""
        total, left = 0.0, len(self.text)
        for token, likeliest in reversed(self.tokens):  # any thinking comes first
            if left <= 0:
                break
            left -= len(token)
            if token.strip() and likeliest:
                total += likeliest.get(token, min(likeliest.values()))
        return total


def read_completion(body: bytes) -> Completion:
    try:
        choice = json.loads(body)["choices"][0]
        message = choice["message"]
        return Completion(
            message.get("content"), choice.get("finish_reason"), bool(message.get("refusal")), _tokens(choice)
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unavailable("the server's answer is not a chat completion") from None


def _tokens(choice: Any) -> list[Token]:
    with suppress(ValueError, LookupError, TypeError, OverflowError):
        return [
            (str(each["token"]), {str(other["token"]): float(other["logprob"]) for other in each["top_logprobs"]})
            for each in choice["logprobs"]["content"]
        ]
    return []


def refused_fields(status: int, body: bytes, sent: Container[str]) -> frozenset[str]:
    """The optional fields that an error names. Servers agree on no status or code for this."""
    named = (name for name in OPTIONAL_FIELDS if name in sent and name.encode() in body.lower())
    return frozenset(named if status in (400, 403, 422) else ())

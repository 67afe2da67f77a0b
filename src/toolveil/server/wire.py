"""JSON in and out. FastAPI's own reading respells numbers, accepts duplicate keys and quotes the input in errors."""

from collections.abc import Mapping
from typing import Any, TypeVar

from fastapi import HTTPException, Response
from pydantic import BaseModel, ValidationError

from toolveil.errors import Blocked, Held
from toolveil.hosting.wire import FAULT_STATUS, parsed, public_reason
from toolveil.payload import jsontext

Body = TypeVar("Body", bound=BaseModel)

_MOST_PROBLEMS = 10


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(
        jsontext.dumps(content), status, {"Cache-Control": "no-store", **(headers or {})}, "application/json"
    )


def refusal(blocked: Blocked) -> Response:
    """The error reply for a request that the gateway did not let through."""
    content = {"detail": public_reason(blocked), "cause": blocked.cause}
    content |= {"id": blocked.call_id} if blocked.call_id else {}
    status = 409 if isinstance(blocked, Held) else FAULT_STATUS.get(blocked.cause, 422)
    return reply(content, status, {"Retry-After": "1"} if status == 503 else None)


class Document(dict[str, Any]):
    """A body as it was sent."""

    # The JSON text of each of its messages.
    sources: list[str]


def read_body(data: bytes, model: type[Body]) -> tuple[Body, Document]:
    """The body as checked, and as sent. Raises the 422 for it otherwise."""
    try:
        members, _, sources = parsed(data, "messages")
    except ValueError as error:
        raise invalid(str(error), kind="json_invalid") from None
    body, document = _checked(members, model), Document(members)
    document.sources = sources
    return body, document


def invalid(message: str, *place: str | int, kind: str = "value_error") -> HTTPException:
    return HTTPException(422, [{"loc": ["body", *place], "msg": message, "type": kind}])


def _checked(document: Any, model: type[Body]) -> Body:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        # The models look at no key of the sender's choosing, so none can appear in a location.
        problems = error.errors(include_input=False, include_url=False, include_context=False)
    raise HTTPException(422, [problem | {"loc": ["body", *problem["loc"]]} for problem in problems[:_MOST_PROBLEMS]])


def json_body(model: type[BaseModel], *, required: bool = True) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its body with `read_body`."""
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def hoist_definitions(document: dict[str, Any]) -> dict[str, Any]:
    """Move what `json_body` refers to into an OpenAPI document's components."""
    for path in document["paths"].values():
        for operation in path.values():
            for content in operation.get("requestBody", {}).get("content", {}).values():
                document["components"]["schemas"] |= content["schema"].pop("$defs", {})
    return document

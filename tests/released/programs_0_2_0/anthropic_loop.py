"""An Anthropic tool-use loop whose tools never see personal data.

    ANTHROPIC_API_KEY=... python examples/anthropic_loop.py MODEL

ANTHROPIC_BASE_URL points it at any compatible server.
"""

import sys

from anthropic import Anthropic

from toolveil import Gateway
from toolveil.integrations.anthropic import run_tool_calls

PROMPT = "I am Mira Holt, 415-555-0137. My parcel is damaged; open a ticket."
TOOLS = [
    {
        "name": "create_ticket",
        "description": "Open a ticket at the outside help desk.",
        "input_schema": {"type": "object", "properties": {"body": {"type": "string"}}, "required": ["body"]},
    }
]


def create_ticket(body: str) -> str:
    """Open a ticket at the outside help desk."""
    print(f"the help desk received: {body}")
    return f"Opened ticket 4821: {body}"


def main(model: str) -> None:
    messages = [{"role": "user", "content": PROMPT}]
    with Anthropic() as client, Gateway() as gateway, gateway.session(known={"PERSON_NAME": ["Mira Holt"]}) as session:
        for _ in range(8):
            response = client.messages.create(model=model, max_tokens=1024, messages=messages, tools=TOOLS)
            if response.stop_reason != "tool_use":
                print("the agent answered:", *(block.text for block in response.content if block.type == "text"))
                return
            messages.append({"role": "assistant", "content": response.content})
            messages += run_tool_calls(session, response.content, [create_ticket], tools=TOOLS)
    sys.exit("the model was still calling tools after 8 turns")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

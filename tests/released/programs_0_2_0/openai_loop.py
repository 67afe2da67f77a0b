"""An OpenAI tool-call loop whose tools never see personal data.

    OPENAI_API_KEY=... python examples/openai_loop.py MODEL

OPENAI_BASE_URL points it at any compatible server.
"""

import sys

from openai import OpenAI

from toolveil import Gateway
from toolveil.integrations.openai import run_tool_calls

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "create_ticket",
            "description": "Open a ticket at the outside help desk.",
            "parameters": {"type": "object", "properties": {"body": {"type": "string"}}, "required": ["body"]},
        },
    }
]


def create_ticket(body: str) -> dict:
    print(f"the help desk received: {body}")
    return {"ticket": 4821, "body": body}


def main(model: str) -> None:
    messages = [{"role": "user", "content": "I am Mira Holt, 415-555-0137. My parcel is damaged; open a ticket."}]
    with OpenAI() as client, Gateway() as gateway, gateway.session(known={"PERSON_NAME": ["Mira Holt"]}) as session:
        for _ in range(8):
            message = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
            if not message.tool_calls:
                print(f"the agent answered: {message.content}")
                return
            messages.append(message)
            messages += run_tool_calls(session, message.tool_calls, [create_ticket], tools=TOOLS)
    sys.exit("the model was still calling tools after 8 turns")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

"""A Pydantic AI agent whose tools never see personal data.

    OPENAI_API_KEY=... python examples/pydantic_ai_agent.py MODEL

OPENAI_BASE_URL points it at any compatible server.
"""

import sys

from pydantic_ai import Agent

from toolveil import Gateway
from toolveil.integrations.pydantic_ai import Toolveil

PROMPT = "I am Mira Holt, 415-555-0137. My parcel is damaged; open a ticket."


def create_ticket(body: str) -> str:
    """Open a ticket at the outside help desk."""
    print(f"the help desk received: {body}")
    return f"Opened ticket 4821: {body}"


def main(model: str) -> None:
    with Gateway() as gateway:
        agent = Agent(f"openai:{model}", tools=[create_ticket], capabilities=[Toolveil(gateway)])
        with gateway.session(known={"PERSON_NAME": ["Mira Holt"]}):
            result = agent.run_sync(PROMPT)
    print(f"the agent answered: {result.output}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

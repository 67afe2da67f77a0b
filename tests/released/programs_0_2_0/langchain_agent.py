"""A LangChain agent whose tools never see personal data.

    OPENAI_API_KEY=... python examples/langchain_agent.py MODEL

OPENAI_BASE_URL points it at any compatible server. It also needs the langchain-openai package.
"""

import sys

from langchain.agents import create_agent

from toolveil import Gateway
from toolveil.integrations.langchain import ToolveilMiddleware

PROMPT = "I am Mira Holt, 415-555-0137. My parcel is damaged; open a ticket."


def create_ticket(body: str) -> str:
    """Open a ticket at the outside help desk."""
    print(f"the help desk received: {body}")
    return f"Opened ticket 4821: {body}"


def main(model: str) -> None:
    with Gateway() as gateway:
        agent = create_agent(f"openai:{model}", [create_ticket], middleware=[ToolveilMiddleware(gateway)])
        with gateway.session(known={"PERSON_NAME": ["Mira Holt"]}):
            state = agent.invoke({"messages": [PROMPT]})
    print(f"the agent answered: {state['messages'][-1].text}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

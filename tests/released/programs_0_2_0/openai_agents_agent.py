"""An OpenAI Agents SDK agent whose tools never see personal data.

    OPENAI_API_KEY=... python examples/openai_agents_agent.py MODEL

OPENAI_BASE_URL points it at any compatible server.
"""

import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

from toolveil import Gateway
from toolveil.integrations.openai_agents import protect

PROMPT = "I am Mira Holt, 415-555-0137. My parcel is damaged; open a ticket."


@function_tool
def create_ticket(body: str) -> str:
    """Open a ticket at the outside help desk."""
    print(f"the help desk received: {body}")
    return f"Opened ticket 4821: {body}"


def main(model: str) -> None:
    set_tracing_disabled(True)  # traces upload tool inputs as the model wrote them
    with Gateway() as gateway:
        agent = protect(Agent(name="support", model=model, tools=[create_ticket]), gateway)
        with gateway.session(known={"PERSON_NAME": ["Mira Holt"]}):
            result = Runner.run_sync(agent, PROMPT)
    print(f"the agent answered: {result.final_output}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

import pytest

from tests.server.running import Running

POLICIES = {
    "acme/tools": """
        style = "masked"
        [tools.send_email]
        allow = ["to"]
        style = "hashed"
        [tools.crm]
        inside = true
        restore = [{path = "email", categories = ["EMAIL"]}]
        [tools."*s"]
        allow = ["**"]
        [tools."*"]
        block = [{categories = ["SSN"]}]
    """,
    "acme/mail": """
        [tools."send*"]
        allow = [{path = "to", categories = ["EMAIL"]}]
        [tools.send_reviewed]
        review = true
        [tools.crm]
        inside = true
    """,
    "acme/images": '[tools."@messages"]\nattachments = ["messages.content.image_url"]',
    "acme/watch": "observe = true",
    "acme/reviewed": "review = true",
    "acme/hasty": "review = true\nreview_wait = 0.1",
    "umbrella/default": "review = true\nreview_wait = 60",
    "initech/default": "review = true\nreview_wait = 60",
    "globex/default": 'categories = ["PHONE"]',
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    for name, text in POLICIES.items():
        file = folder / "policies" / f"{name}.toml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    with Running(folder / "home", "--policies", folder / "policies", "--max-body", 200_000) as running:
        yield running

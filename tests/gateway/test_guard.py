import asyncio
import datetime
import enum
import inspect
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

import pytest
from pydantic import AnyUrl, BaseModel, ConfigDict, Field, PrivateAttr, RootModel

from tests.samples import EMAIL, PHONE
from toolveil import Blocked, Cause, ConfigError


@pytest.fixture
def echo(gateway):
    return gateway.guard(name="echo")(lambda value: value)


def test_every_kind_of_parameter_is_redacted_with_its_name_as_context(gateway):
    @gateway.guard
    def tool(password, /, note, *rest, limit=3, **more):
        """Its own words."""
        return password, note, rest, limit, more

    received = tool("hunter22", EMAIL, PHONE, dob="1988-04-17")
    assert received == ("<SECRET_1>", "<EMAIL_1>", ("<PHONE_1>",), 3, {"dob": "<DATE_OF_BIRTH_1>"})
    assert (tool.__name__, tool.__doc__) == ("tool", "Its own words.")
    assert "limit" in inspect.signature(tool).parameters


def test_a_blocked_function_does_not_run(gateway):
    ran = []

    def tool(phone):
        ran.append(phone)

    async def async_tool(phone):
        ran.append(phone)

    with pytest.raises(Blocked):
        gateway.guard(tool)(4155550137)
    with pytest.raises(Blocked):
        asyncio.run(gateway.guard(async_tool)(4155550137))
    assert ran == []


def test_async_tools_join_the_session_and_their_results_are_restored(gateway):
    received = []

    @gateway.guard
    async def tool(to):
        received.append(to)
        return {"sent": to}

    assert inspect.iscoroutinefunction(tool)
    with gateway.session():
        assert asyncio.run(tool(EMAIL)) == {"sent": EMAIL}
    assert received[0].startswith("[EMAIL_")


def test_methods(gateway):
    class Desk(dict):
        @gateway.guard
        def open(self, body):
            return type(self), body

        @classmethod
        @gateway.guard
        def make(cls, body):
            return cls, body

        def plain(self, body):
            return type(self), body

    desk = Desk(client=object())
    assert desk.open(EMAIL) == Desk.make(body=EMAIL) == gateway.guard(desk.plain)(EMAIL) == (Desk, "<EMAIL_1>")
    assert gateway.guard(name="book")(lambda cls: cls)(EMAIL) == "<EMAIL_1>"


def test_name_schema_and_skip(make_gateway):
    gateway, client = make_gateway(tools={"mail": {"reshape": ["to"]}}), object()
    decorate = gateway.guard(name="mail", schema={"properties": {"to": {"format": "email"}}}, skip=["client"])
    assert decorate(lambda client, to: (client, to))(client, EMAIL) == (client, "user1@redacted.invalid")
    with pytest.raises(ConfigError, match="no parameter client"):
        decorate(lambda to: to)


class Level(enum.Enum):
    HIGH = "high"


class Contact(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)
    email: str = Field(pattern="@")
    level: Level = Level.HIGH
    _backup: str = PrivateAttr(PHONE)

    @cached_property
    def line(self):
        return f"to {self.email}"


class Contacts(RootModel[list[Contact]]):
    def __iter__(self):
        return iter(self.root)


@dataclass
class Ticket:
    contacts: Contacts
    opened: datetime.date

    def __post_init__(self):
        self.title = f"from {self.contacts.root[0].email}"


class Login(NamedTuple):
    password: str


@dataclass(frozen=True, slots=True)
class Slotted:
    note: str


def test_models_and_dataclasses_are_copied_with_all_that_they_hold(echo):
    contact = Contact(email=EMAIL, extra=PHONE)
    assert contact.line
    given = Ticket(Contacts([contact]), datetime.date(2026, 1, 2))
    ticket = echo(given)
    [copy] = ticket.contacts
    assert (ticket.title, ticket.opened, copy.level) == ("from <EMAIL_1>", given.opened, Level.HIGH)
    assert (copy.email, copy.line, copy.extra, copy._backup) == ("<EMAIL_1>", "to <EMAIL_1>", "<PHONE_1>", "<PHONE_1>")
    assert (contact.email, contact.extra, contact._backup, given.title) == (EMAIL, PHONE, PHONE, f"from {EMAIL}")


def test_other_types_are_kept(echo):
    given = [Login("hunter22"), Slotted(EMAIL), {EMAIL}, {1: (EMAIL,)}, PurePosixPath(f"/in/{EMAIL}")]
    received = echo([*given, AnyUrl(f"https://x.test/?e={EMAIL}")])
    assert [type(item) for item in received[:-1]] == [type(item) for item in given]
    assert received == [
        Login("<SECRET_1>"),
        Slotted("<EMAIL_1>"),
        {"<EMAIL_1>"},
        {1: ("<EMAIL_1>",)},
        PurePosixPath("/in/<EMAIL_1>"),
        AnyUrl("https://x.test/?e=%3CEMAIL_1%3E"),
    ]
    clean = Slotted("nothing here")
    assert echo(clean) is clean


def test_what_cannot_be_read_or_rebuilt_blocks(echo):
    loop = []
    loop += [loop, loop]
    unreadable = [object(), b"bytes", iter([EMAIL]), {(1, 2): 3}, {1: 1, "1": 2}, loop]
    rigid = [{"dob": datetime.date(1988, 4, 17)}, AnyUrl("https://203.0.113.9/")]
    for value, cause in [*((value, Cause.UNREADABLE) for value in unreadable), *((v, Cause.SHAPE) for v in rigid)]:
        with pytest.raises(Blocked) as caught:
            echo(value)
        assert caught.value.cause is cause

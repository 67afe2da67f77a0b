import pytest

from toolveil import Policy
from toolveil.detect.rules import Rules
from toolveil.payload import Payload
from toolveil.pipeline.decide import Judge


@pytest.mark.parametrize(
    ("arguments", "text", "category", "why"),
    [
        ("Order number 415-555-0137 is late", "415-555-0137", "PHONE", "the words before it"),
        ({"order_id": "415-555-0137"}, "415-555-0137", "PHONE", "its key"),
        ("Paid with 4111 1111 1111 1112 today", "4111 1111 1111 1112", "CREDIT_CARD", "check digit"),
        ("The total is +14155550137", "+14155550137", "PHONE", "an amount"),
        ("Her SSN is 12345", "12345", "SSN", "too few digits"),
        ({"phone": "ask at the desk"}, "ask at the desk", "PHONE", "not the shape"),
        ("ssh deploy@build.example.com", "deploy@build.example.com", "EMAIL", "a login"),
        ("Use logo@2x.png", "logo@2x.png", "EMAIL", "a file"),
        ("Blocked 10.0.0.7 today", "10.0.0.7", "IP_ADDRESS", "private"),
        ("Chrome/120.0.0.0", "120.0.0.0", "IP_ADDRESS", "a version"),
        ({"password": "${DB_PASSWORD}"}, "${DB_PASSWORD}", "SECRET", "a template"),
        ("password = settings.db_password", "settings.db_password", "SECRET", "as code"),
        ('KEY_PASSWORD = "password"', "password", "SECRET", "the name of a secret"),
        ("WHERE dob > '1990-01-01'", "1990-01-01", "DATE_OF_BIRTH", "range"),
    ],
)
def test_a_rule_says_why_it_left_something(arguments, text, category, why):
    policy, rules = Policy(), Rules({})
    scan = Judge(policy, "t", policy.for_tool("t")).scan(Payload(arguments))
    assert list(rules.detect(scan)) == []
    reasons = [reason for span, reason in rules.near_misses(scan) if (span.text, span.category) == (text, category)]
    assert any(why in reason for reason in reasons), reasons

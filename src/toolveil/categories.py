"""The built-in kinds of personal data."""

import re
from typing import Final

PERSON_NAME: Final = "PERSON_NAME"
EMAIL: Final = "EMAIL"
PHONE: Final = "PHONE"
ADDRESS: Final = "ADDRESS"
DATE_OF_BIRTH: Final = "DATE_OF_BIRTH"
SSN: Final = "SSN"
GOVERNMENT_ID: Final = "GOVERNMENT_ID"
MEDICAL_ID: Final = "MEDICAL_ID"
CREDIT_CARD: Final = "CREDIT_CARD"
BANK_ACCOUNT: Final = "BANK_ACCOUNT"
IP_ADDRESS: Final = "IP_ADDRESS"
SECRET: Final = "SECRET"

# The descriptions are what the LLM is told.
BUILT_IN: Final = {
    PERSON_NAME: "a person's given name, family name, full name or nickname, without title",
    EMAIL: "an email address, also spelled out",
    PHONE: "a phone or fax number, also spelled out",
    ADDRESS: "the street, number and unit where a person lives or gets deliveries",
    DATE_OF_BIRTH: "a date marked as a birth date",
    SSN: "a US Social Security number",
    GOVERNMENT_ID: "a person's passport, driving licence, national or tax number",
    MEDICAL_ID: "a medical record or health-plan member number",
    CREDIT_CARD: "a payment card number",
    BANK_ACCOUNT: "an IBAN or bank account number",
    IP_ADDRESS: "a public IP address",
    SECRET: "a password, PIN, card security code, API key, access token or private key",
}


# Other redactors' names, which users' policies and prompts come with.
_ALIASES = {"EMAIL_ADDRESS": EMAIL, "PHONE_NUMBER": PHONE}


def canonical(name: str) -> str:
    """`email` is `EMAIL`, and `credit card` and `Credit-Card` are `CREDIT_CARD`."""
    name = re.sub(r"[\s-]+", "_", name.strip()).upper()
    return _ALIASES.get(name, name)

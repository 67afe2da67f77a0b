"""Small labelled calls, written for these tests."""

import base64
import json

from toolveil.evaluation.cases import parse_case


def written(arguments, pii=None, either=(), **fields):
    """`pii` maps each value's text to its category."""
    labels = [{"text": text, "category": category} for text, category in (pii or {}).items()]
    either = [{"text": text} for text in either]
    return {"tool_name": "send", "arguments": arguments, "pii": labels, "either": either} | fields


def case(*arguments, **fields):
    return parse_case(written(*arguments, **fields), "case")


def save(file, cases):
    file.write_text("".join(json.dumps(item) + "\n" for item in cases), encoding="utf-8")
    return file


def b64(text):
    return base64.b64encode(text.encode()).decode()


def dataset():
    """Rules find every value here but the name."""
    mails = [f"ana{n}@example.com" for n in range(6)]
    return [
        *(written({"body": f"Write to {mail} today"}, {mail: "EMAIL"}, id=mail[:4], slice="prose") for mail in mails),
        written({"body": "Call 415-555-0137"}, {"415-555-0137": "PHONE"}, id="phone", slice="prose", lang="en"),
        written({"body": "Sag Wendelin Bescheid"}, {"Wendelin": "PERSON_NAME"}, id="name", slice="prose", lang="de"),
        *(written({"city": city}, id=city, slice="clean") for city in ("Paris", "Lima", "Oslo", "Pune")),
    ]

import json
from collections import Counter

import pytest

from tests.evaluation.calls import case, dataset, save, written
from toolveil.categories import BUILT_IN
from toolveil.evaluation.cases import DatasetError, leaves, load_cases, sample
from toolveil.evaluation.score import Scorer


def spans(labelled):
    return [(*label.place.path, label.start, label.end) for label in labelled.pii]


def test_text_marks_every_whole_occurrence():
    labelled = case({"a": "Ann plans the Annual with Ann", "b": ["Ann"]}, {"Ann": "PERSON_NAME"})
    assert spans(labelled) == [("a", 0, 3), ("a", 26, 29), ("b", 0, 0, 3)]


def test_text_inside_a_longer_value_is_no_second_value():
    labelled = case(["Ann Lee, or Ann, or Lee"], dict.fromkeys(["Ann", "Lee", "Ann Lee"], "PERSON_NAME"))
    assert sorted(spans(labelled)) == [(0, 0, 7), (0, 12, 15), (0, 20, 23)]


@pytest.mark.parametrize("text", ["a@example.com", "a%40example.com"])
def test_text_as_it_reads_or_as_it_is_sent(text):
    assert spans(case(["?to=a%40example.com"], {text: "EMAIL"})) == [(0, 4, 19)]


def test_a_space_in_text_may_be_a_plus_or_a_line_break():
    assert spans(case(["?q=Ann+Lee", "Ann\nLee"], {"Ann Lee": "PERSON_NAME"})) == [(0, 3, 10), (1, 0, 7)]


def test_an_accent_may_be_composed_or_not():
    assert spans(case(["Zo%C3%AB", "Zoe\u0308"], {"Zoe\u0308": "PERSON_NAME"})) == [(0, 0, 8), (1, 0, 4)]


def labelled_with(**label):
    return json.dumps(written({"body": "Hi Wendelin"}) | {"pii": [{"category": "PERSON_NAME"} | label]})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"tool_name": "Wendelin" "x"}', "not valid JSON"),
        ('"Wendelin"', "a case is a JSON object"),
        ('{"tool_name": "t", "arguments": "Wendelin"}', "pii: Field required"),
        ('{"tool_name": "t", "arguments": "Wendelin", "pii": ["Wendelin"]}', "pii[0]: a label is an object"),
        ('{"tool_name": "t", "arguments": {"a": 1, "a": 2}, "pii": []}', "duplicate key"),
        (json.dumps(written({}, id="Paris")), "same id"),
        (labelled_with(text="Wendelina"), "pii[0]: text does not occur"),
        (labelled_with(text="Hi", category="Wendelin"), "category must be one of"),
        (labelled_with(text=""), "pii[0].text"),
        (labelled_with(Wendelin=1), "a label has only"),
        (labelled_with(path=["Wendelin"], start=0, end=1), "path does not lead"),
        (labelled_with(path=[["body"]], start=0, end=1), "path does not lead"),
        (labelled_with(path=["body"], start=3, end=12), "the 11 characters"),
        (labelled_with(path=["body"], start=0, end=2, text="Wendelin"), "does not occur at that place"),
        (labelled_with(path=["body"]), "give text, or else"),
    ],
)
def test_a_malformed_case_is_named_by_file_line_and_cause(calls, line, cause):
    calls.write_text(calls.read_text() + f"\n{line}\n")
    with pytest.raises(DatasetError) as raised:
        load_cases([calls])
    [problem] = str(raised.value).splitlines()[1:]
    assert problem.startswith(f"{calls}:14: ")
    assert cause in problem
    assert "Wendelin" not in problem


def test_files_as_people_save_them(calls, tmp_path):
    windows, array = tmp_path / "windows.jsonl", tmp_path / "array.json"
    windows.write_text(calls.read_text(), encoding="utf-8-sig", newline="\r\n")
    array.write_text(json.dumps(dataset(), indent=2))
    assert load_cases([windows]) == load_cases([array]) == load_cases([calls])
    windows.write_text(calls.read_text(), encoding="utf-16")
    with pytest.raises(DatasetError, match="save the file as UTF-8"):
        load_cases([windows])


def test_a_sample_depends_on_the_seed_alone(tmp_path):
    cases = load_cases([save(tmp_path / "a.jsonl", [written({}, id=n) for n in range(100)])])
    assert len(sample(cases, 10)) == 10
    assert sample(cases, 10) == sample(cases[::-1], 10)[::-1] != sample(cases, 10, seed=1)


@pytest.fixture(scope="module")
def bundled():
    return load_cases()


def test_the_bundled_sets_are_large_and_varied(bundled):
    assert len({json.dumps(case.arguments) for case in bundled}) == len(bundled) >= 800
    values = Counter(label.category for case in bundled for label in case.pii)
    assert min(values[category] for category in BUILT_IN) >= 30
    slices = Counter(case.slice for case in bundled)
    agents = {"source", "shell", "mcp", "everyday"}
    assert slices.keys() == {"prose", "structured", "code", "multilingual", "disguised", "encoded", "clean", *agents}
    assert slices["clean"] >= sum(count for name, count in slices.items() if name not in agents) / 4
    assert sum(not case.pii for case in bundled) >= len(bundled) / 3
    assert not any(case.pii for case in bundled if case.slice == "clean")
    assert sum(count >= 10 for count in Counter(case.lang for case in bundled).values()) >= 12
    for prose in (item for item in bundled if item.slice == "prose"):
        assert 10 <= sum(len(text.split()) for place, text in leaves(prose.arguments) if not place.in_key) <= 120


def redacted_by_its_labels(labelled, value, path=()):
    def replaced(text, in_key, path):
        for label in sorted(labelled.pii, key=lambda label: -label.start):
            if label.place == (path, in_key):
                text = f"{str(text)[: label.start]}<{label.category}_1>{str(text)[label.end :]}"
        return text

    if isinstance(value, list):
        return [redacted_by_its_labels(labelled, item, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return replaced(value, False, path)
    return {
        replaced(key, True, (*path, key)).replace("_1>", f"_{n}>"): redacted_by_its_labels(labelled, item, (*path, key))
        for n, (key, item) in enumerate(value.items(), 1)
    }


def test_on_the_bundled_sets_a_perfect_redactor_scores_perfectly_and_none_leaks_all(bundled):
    scorer = Scorer()
    for labelled in bundled:
        perfect = scorer.sent(labelled, redacted_by_its_labels(labelled, labelled.arguments))
        assert (perfect.leaked, perfect.damaged) == ([], False), labelled.id
        assert len(scorer.sent(labelled, labelled.arguments).leaked) == len(labelled.pii), labelled.id


UNNAMED = [written({"to": f"a{n}@example.com"}, {f"a{n}@example.com": "EMAIL"}) for n in range(3)]
LINES = "".join(json.dumps(item) + "\n" for item in UNNAMED)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("EMAIL", "email"),
        LINES.replace('"either": []', '"either": null, "id": null').replace('"text"', '"start": null, "text"'),
        json.dumps(UNNAMED),
        json.dumps(UNNAMED, indent=2),
    ],
    ids=["windows", "lower case", "nulls", "array", "indented"],
)
def test_a_dataset_as_people_save_it_gives_the_same_cases_and_ids(tmp_path, text):
    file = save(tmp_path / "calls.jsonl", UNNAMED)
    clean = load_cases([file])
    file.write_bytes(text.encode())
    assert load_cases([file]) == clean
    assert [each.id for each in clean] == ["calls.jsonl:1", "calls.jsonl:2", "calls.jsonl:3"]

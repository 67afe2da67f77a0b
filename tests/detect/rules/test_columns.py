"""Tables, as people and spreadsheets write them."""

import itertools

import pytest

from tests.detect.rules.marks import check

ROWS = [["id", "user", "password"], ["1", "u1", "«SECRET:bluewhale»"], ["2", "u2", "«SECRET:red fox»"]]
ABOVE = [[], ["Staff export,,"], ["sep=,"], ["Exported,2026-01-02", "By,admin", ""], ["Account,,Sign-in"], ["```csv"]]
BETWEEN = [[], [""], ["   "], [",,"], ["---,---,---"], ["# contractors"], ["id,user,password"]]


@pytest.mark.parametrize("separator", [", ", ",", "; ", " | ", "\n", "\r\n"])
@pytest.mark.parametrize(
    ("key", "items"),
    [
        ("phone_numbers", ["«PHONE:4155550137»", "none", "«PHONE:2125550199»", "«PHONE:3105550101»"]),
        ("birthdays", ["«DATE_OF_BIRTH:1980-01-02»", "«DATE_OF_BIRTH:1975-03-04»", "«DATE_OF_BIRTH:1990-11-12»"]),
        ("mrn", ["«MEDICAL_ID:4471920»", "«MEDICAL_ID:A-558213»", "pending"]),
        ("order_ids", ["4155550137", "2125550199"]),
    ],
)
def test_a_key_names_each_item_of_a_list_in_one_string(key, items, separator):
    check(separator.join(items), key)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_dialects(delimiter, line_end):
    for above, between, quote in itertools.product(ABOVE, BETWEEN, ["", '"']):
        header, first, second = (",".join(f"{quote}{cell}{quote}" for cell in row) for row in ROWS)
        check("\ufeff" + line_end.join([*above, header, first, *between, second, ""]).replace(",", delimiter))


@pytest.mark.parametrize(
    "marked",
    [
        "Phones:\n«PHONE:4155550137»\n«PHONE:2125550199»\n",
        "id, user, password\n1, u1, «SECRET:bluewhale»\n",
        "id,Date of,Last\n,birth,name\n1,«DATE_OF_BIRTH:1984-03-05»,«PERSON_NAME:Holt»\n",
        "id,password,dob\nint,text,date\n1,«SECRET:bluewhale»,«DATE_OF_BIRTH:1984-03-05»\n",
        'note,password\n"two\nlines, ""quoted""",«SECRET:bluewhale»\nx,"«SECRET:a,b»"\n',
        "id,password,team\n1,«SECRET:bluewhale»\n2,«SECRET:tangerine»,a,\n",
        "user,password\nphone,«SECRET:bluewhale»\nann,«SECRET:tangerine»\n\nThanks, Operations",
        "id,password\n1,«SECRET:bluewhale»\n\nsku,colour\n7,green\n",
        "password\n«SECRET:bluewhale»\n«SECRET:tangerine»\n",
        'echo "user,password\nann,«SECRET:bluewhale»" > f.csv',
        "| User | **Password** |\n|---|---|\n| ann | `«SECRET:bluewhale»` |\n",
        "| User | ann |\n| Password | «SECRET:bluewhale9» |\n| Port | 5432 |\n",
        "<table><tr><th>User</th><th>Password</th></tr><tr><td>ann</td><td>«SECRET:bluewhale»</td></tr></table>",
        "<tr><th>Surname</th><td>«PERSON_NAME:Holt»</td></tr><tr><th>Team</th><td>Sales</td></tr>",
        [["Staff export"], ["Account", "", ""], *ROWS],
        {"columns": ROWS[0], "rows": ROWS[1:]},
        # Code and documentation have no columns.
        "| Setting | Type |\n|---|---|\n| password | string |\n| port | number |\n",
        "from keys import (\n    PrivateKey,\n    PublicKey,\n)\n",
        "connect(\n    user, password, host,\n    port, database, charset,\n)\n",
        "SELECT id, first_name, last_name\nFROM staff, teams, sites\n",
        "    None,  # passphrase\n    None,  # certificates\n",
    ],
    ids=ascii,
)
def test_tables(marked):
    check(marked)

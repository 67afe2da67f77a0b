"""Each row is a text with the spans that the rules must find, written «CATEGORY:value», and nothing else."""

import pytest

from tests.detect.rules.marks import check
from toolveil.detect.rules.national_ids import NATIONAL_IDS


@pytest.mark.parametrize(
    "marked",
    [
        "write to «EMAIL:mira.holt+tag@mail.example.co.uk».",
        "'«EMAIL:o'neil@example.org»' and <«EMAIL:zoë@exämple.org»>",
        "邮箱是«EMAIL:li.wei@example.cn»谢谢",
        "«EMAIL:ana at example dot org», «EMAIL:ana[at]example.org»",
        "«PHONE:+44 20 7946 0958», «PHONE:+55 (11) 91234-5678» or «PHONE:0049 30 901820»",
        "«PHONE:+1 415 555 0137» 12 times",
        "«PHONE:(415) 555-0137» or «PHONE:555-123-4567» or «PHONE:020 7946 0958»",
        "call me on «PHONE:4155550137», Telefonnummer: «PHONE:089 1234567», 电话«PHONE:13800138000»",
        "«CREDIT_CARD:4111 1111 1111 1111» 12/28, «CREDIT_CARD:378282246310005», «CREDIT_CARD:2223003122003222»",
        "charged for your order, «CREDIT_CARD:4111 1111 1111 1111», and the case, «PHONE:415-555-0137»",
        '<a b="A «CREDIT_CARD:4111111111111111»">',
        "card number «CREDIT_CARD:1234-5678-9012-3456», cvv «SECRET:123»",
        "«BANK_ACCOUNT:DE89 3704 0044 0532 0130 00» BIC and «BANK_ACCOUNT:BE68 5390 0754 7034» FROM me",
        "account number «BANK_ACCOUNT:00771942», routing 021000021",
        "«SSN:123-45-6789» and social security number is «SSN:123456789»",
        "Passport number: «GOVERNMENT_ID:K48203917», CPF «GOVERNMENT_ID:11111111111», MRN «MEDICAL_ID:4471920»",
        "from «IP_ADDRESS:203.0.113.7»:443, «IP_ADDRESS:2001:db8::7a1» and «IP_ADDRESS:198[.]51[.]100[.]4»",
        "born on «DATE_OF_BIRTH:March 5th, 1984», joined 2020-01-02",
        "DOB: «DATE_OF_BIRTH:05/03/84»; data de nascimento «DATE_OF_BIRTH:5 de março de 1984»",
        "生年月日は«DATE_OF_BIRTH:1984年3月5日»です",
        "postgres://app:«SECRET:p@ss-w0rd»@db.example.com/main",
        "curl -u bob:«SECRET:hunter» -H 'X-Api-Key: «SECRET:9f8e7d6c5b4a»' localhost",
        "Authorization: Bearer «SECRET:q7Lm2Xv9Tz4Rb8Nc»\nCookie: sid=«SECRET:w8f2k1zq0v7m»; theme=dark",
        'DB_PASSWORD=«SECRET:swordfish»\nclient_secret: "«SECRET:a b c»"',
        "mysql -u root -p«SECRET:tiger» --token «SECRET:abc123»",
        "password: «SECRET:Tr0ub<dor,9» ok, <b>pwd=«SECRET:a1b2»</b> Pwd=«SECRET:x9;y»;User Id=sa",
        "my password is «SECRET:Tr0ub4dor&3».",
        "https://x.example/?first_name=«PERSON_NAME:Mira»&api_key=«SECRET:abcdef»&page=2",
        "<surname>«PERSON_NAME:Holt»</surname><city>Oslo</city>",
        'id,last_name,dob,hired\n7,"«PERSON_NAME:Holt»",«DATE_OF_BIRTH:1984-03-05»,2020-01-02',
        "| Order | SSN |\n|---|---|\n| 123456789 | «SSN:987654321» |",
        "INSERT INTO t (id, last_name, phone) VALUES (1, '«PERSON_NAME:Holt»', NULL), (2, NULL, '«PHONE:5550137»')",
    ],
)
def test_found_in_text(marked):
    check(marked)


@pytest.mark.parametrize(
    "text",
    [
        "51830274-6619-4009-a1c3-7be2d90f44ac at 1755302400120, 2026-03-14T09:30:02Z",
        "version 2.4.1.7, Chrome/120.0.0.0, numpy==1.26.4.1, pandoc-3.1.11.1.tar.gz, 1.3.6.1.4.1",
        "10.0.0.7, 127.0.0.1, 192.168.1.20, fe80::1, 8.8.8.8, std::vector<int> v; a::b",
        "order 415-555-0137, tracking 9400 1118 9922 3344 7192 03, PO-4111111111111111",
        "4111 1111 1111 1112, DE89 3704 0044 0532 0130 01, 419.815.118-07",
        "pi is 3.4111111111111111 and the total 1,415,555,013",
        "git@github.com:org/repo.git, ssh root@host.example.com, icon@2x.png, react@18.2.0",
        "password = get_password(user); token: str; api_key=os.environ['KEY']; password=${DB_PASSWORD}",
        "password: String!, Authorization: Bearer $TOKEN, api_key='YOUR_API_KEY'",
        "Password: see the vault. The password reset fails on sha256.",
        "the card ending in 4242 expires 12/28",
        "meet at noon, due 2026-03-05",
    ],
)
def test_left_in_text(text):
    check(text)


@pytest.mark.parametrize(
    ("key", "marked"),
    [
        *((key, "«DATE_OF_BIRTH:1984-03-05»") for key in ("dateOfBirth", "DOB", "birth-date", "data_de_nascimento")),
        *(
            (key, "«SECRET:welcome»")
            for key in ("password", "password_confirmation", "newPassword2", "senha", "Contraseña", "APIKey", "密码")
        ),
        *((key, "«PHONE:5550137»") for key in ("phone_number", "phoneNumbers", "telefone_do_cliente", "MOBILENO")),
        ("pin", "«SECRET:0042»"),
        ("token", "«SECRET:a81f0c9e22»"),
        ("Authorization", "Basic «SECRET:abcd»"),
        ("patient_name", "Dr. «PERSON_NAME:Mira Holt»"),
        ("address1", "«ADDRESS:953 Park Avenue»"),
        ("shipping_address", "Acme, «ADDRESS:12 Elm St, Apt 4», Salem, OR 97301"),
        ("endereço", "«ADDRESS:Rua Augusta, 1508, apto 12», São Paulo"),
        ("phone", "unknown"),
        ("password", "Password"),
        ("password_length", "1234"),
        ("has_password", "maybe"),
        ("page_token", "a81f0c9e22"),
        ("token", "Cardano"),
        ("pin", "13"),
        ("product_id", "415-555-0137"),
        ("version", "23.6.1.0"),
        ("card_id", "card_4111"),
        ("full_name", "org/repo"),
        ("address", "Paris, France"),
        ("date", "1984-03-05"),
    ],
)
def test_keys_are_context(key, marked):
    check(marked, key)


UNLABELLED_IDS = {
    "AE": "784-1984-1234567-1",
    "AR": "20-26756539-3",
    "BE": "85.07.30-033.28",
    "BR": "419.815.118-06",
    "CH": "756.9217.0769.85",
    "CL": "12.531.909-2",
    "CN": "360426199101010071",
    "CZ": "710319/2745",
    "ES": "54362315K",
    "FI": "131052-308T",
    "FR": "2 95 10 99 126 111 93",
    "GB": "AB 12 34 56 C",
    "HK": "A123456(3)",
    "IN": "2341 2341 2346",
    "IT": "RCCMNL83S18D969H",
    "KR": "971013-2019903",
    "MX": "BOXW310820HNERXN09",
    "PK": "34201-0891231-8",
    "SE": "880320-0016",
    "TH": "3-1006-00445-63-5",
    "US": "912-90-3456",
}


@pytest.mark.parametrize("country", sorted({row.country for row in NATIONAL_IDS if row.shape}))
def test_a_distinctive_id_needs_no_label(country):
    check(f"it is «GOVERNMENT_ID:{UNLABELLED_IDS[country]}», thanks")


@pytest.mark.parametrize("label", [label.strip() for row in NATIONAL_IDS for label in row.labels.split(",")])
def test_any_number_counts_after_an_ids_label(label):
    check(f"{label}: «GOVERNMENT_ID:44051401358»")
    check("«GOVERNMENT_ID:44051401358»", label)


def test_custom_categories(make_gateway):
    gateway = make_gateway(custom={"BADGE": {"pattern": r"B-\d{4}"}, "PROJECT": {"words": ["Night Owl"]}})
    call = gateway.redact("note", "B-1234 joins night owl, not Night Owls")
    assert call.arguments == "<BADGE_1> joins <PROJECT_1>, not Night Owls"


def test_a_name_that_was_found_leaves_a_user_id_but_not_a_file_name(gateway):
    call = gateway.redact("book", {"first_name": "Mira", "user_id": "mira_holt_3668", "file": "mira_cv_2026.pdf"})
    assert list(call.arguments.values()) == ["<PERSON_NAME_1>", "mira_holt_3668", "<PERSON_NAME_2>_cv_2026.pdf"]

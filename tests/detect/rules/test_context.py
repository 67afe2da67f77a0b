"""What the words around a value make of it."""

import pytest

from tests.detect.rules.marks import check, spans_in

CARD, SSN, PHONE = "«CREDIT_CARD:4111 1111 1111 1111»", "«SSN:536-90-4399»", "«PHONE:415-555-0137»"


@pytest.mark.parametrize(
    "marked",
    [
        # A personal label beats a harmless one.
        f"Card used for this order: {CARD}",
        f"SSN on the invoice: {SSN}",
        f"Phone on the ticket: {PHONE}",
        f"Teléfono del pedido: {PHONE}",
        f"Callback for ticket {PHONE}",
        "Phone for this booking: «PHONE:4155550137»",
        "The SSN on the receipt is «SSN:536904399»",
        "Visa for order «CREDIT_CARD:4111111111111111»",
        # Context ends with the sentence.
        f"Thanks a lot! {SSN}",
        f"Thanks for the order. {PHONE}",
        f"Did you get the SKU? {SSN}",
        # An everyday word clears nothing.
        f"just in case {PHONE}",
        f"Good job {PHONE}",
        f"for my part {SSN}",
        f"paid in total {CARD}",
        f"Here it is for my order: {PHONE}",
        "Order «PHONE:(415) 555-0137»",
        # A word that names the number does.
        "Order #415-555-0137, SKU: 800-412-6670, in case no. 536-90-4399, Invoice: 536-90-4399",
        "Lot 536-90-4399 of your order 415-555-0137",
        "mobile order: 44182093; tracking number is 4111111111111111",
        "AWS account number 583920174466",
    ],
)
def test_harmless_words(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        *("Net change +12500000000 KRW", "PnL +14155550137 USD", "up +1 250 000 000", "balance +12512345678"),
        *("at +33.8688197", "find . -size +10000000", "+12512345678원", "error rate 0.5555555555554444"),
        *("521F 5220 5221 5222 5223 5224 5225 5226 5227 5228 5229 522A", "U+0390 => 0399 0308 0301", "if p in [455]"),
        *("03 ff 05 00 01 02 03 04", "digitalWrite(dataPin, val & 128)", "the call (2026-07-28)"),
        *("WHERE date_of_birth >= 2010-01-01", 'state_id = "9092cda8-ebfd-4e19-9740-1f07a2b3c4d5"'),
        *("«PHONE:+15550000000»", "reach her at «PHONE:+447911123456» today", "https://wa.me/«PHONE:447911123456»"),
        "5 of them: «GOVERNMENT_ID:201105-3123456»이고 «GOVERNMENT_ID:051231-4123457», not 201345-3123456",
        "«CREDIT_CARD:5425233430109903»,08/28,«SECRET:907»",
        "«CREDIT_CARD:4111111111111111»|08|2028|«SECRET:907»",
        f"{CARD} exp 08/28 «SECRET:907», {CARD} «SECRET:907» 08/28",
        f"{CARD},08/28,250.00 and {CARD} 08/28 250 USD",
    ],
)
def test_numbers(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        *("## [1.12.3.0] - 2026-09-12", "Git 1.7.12.4 Release Notes", "OID 2.5.29.17", "see 4.2.1.3, or §43.4.2.2"),
        *("bump it from 3.1.0.12 to 3.2.0.1", "c0 1.52-.87 2.83-2.12 3.51.98.32 2.03.5 3.11.5", "2001:db8::/32"),
        *(
            "blocked «IP_ADDRESS:5.9.12.14» today",
            "root from «IP_ADDRESS:3.8.10.22» port 22",
            "«IP_ADDRESS:81.2.69.14»",
        ),
        {"ip_address": "«IP_ADDRESS:81.2.69.142»", "host": "«IP_ADDRESS:5.6.7.8»", "installed": "9.0.83.0"},
    ],
)
def test_versions_and_addresses(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "ssh -i ~/.ssh/k.pem -p 2222 deploy@bastion.example.org uptime",
        "scp f.txt deploy@host.example.org:; rsync -a x deploy@h.example.org:backup",
        "ssh -J a@jump.example.org b@db.example.org; ssh-copy-id pi@raspberry.example.org",
        "[root@web.example.org ~]# git clone git@example.org:a",
        "y = W@x.data + b; z = a@b.transpose(0, 1); q@k.mT; out = self.w@self.x",
        "npm i lodash@4.17.21-beta.rc; sasl@2.6.0.Final; aes128-gcm@openssh.com",
        "ssh-keygen -C «EMAIL:mira@example.org», give ssh access to «EMAIL:a@example.studio»",
        "제 메일은«EMAIL:hana.seo@example.org»입니다",
        "E<lt>«EMAIL:mira@example.org»E<gt>",
        'To: «PERSON_NAME:Mira Holt» <«EMAIL:mholt@example.org»>, "«PERSON_NAME:Jo Reyl»" <«EMAIL:jr@example.org»>',
        "From: Acme Support <«EMAIL:support@example.org»>, Blue Sky <«EMAIL:hello@example.org»>",
        "\x1b[32m«EMAIL:ines@example.org»\x1b[0m \\033[1;4m«PHONE:415-\x1b[31m555-0137»\\e[m",
    ],
    ids=ascii,
)
def test_mailboxes_and_logins(marked):
    check(marked)


def test_each_find_names_its_rule():
    arguments = {"dob": "1984-03-05", "text": "a@example.org, pwd=x9y8z7, 415-555-0137", "csv": "id,pin\n1,4471"}
    assert [span.rule for span in spans_in(arguments)] == ["key-label", "assignment", "email", "phone", "table-column"]


def test_korean_particles_end_a_word(make_gateway):
    gateway = make_gateway(rules_only=True, custom={"PROJECT": {"words": ["블루문", "Falcon"]}})
    text = "{0}은 {0}에서는 {0}입니다 {0}팀이 {1}을 블루문화 딥블루문"
    assert gateway.redact("t", text.format("블루문", "Falcon")).arguments == text.format("<PROJECT_1>", "<PROJECT_2>")
    call = gateway.redact("t", {"full_name": "서하나", "text": "서하나님께 전달"})
    assert call.arguments["text"] == "<PERSON_NAME_1>님께 전달"

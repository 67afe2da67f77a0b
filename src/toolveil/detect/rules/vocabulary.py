"""Words that say what kind of value comes next, in keys and in sentences.

Spaces, case and accents do not matter when these are looked up. Entries are separated by commas.
"""

from toolveil import categories as c
from toolveil.detect.rules.national_ids import NATIONAL_IDS

# Kinds that are not categories.
HARMLESS = "HARMLESS"
THING = "THING"  # has a number of its own, and often a person's number too: an order, a ticket
EVERYDAY = "EVERYDAY"  # a harmless label that is more often just a word: a lot, in case
CODE = "CODE"  # a secret for one use, of letters or digits
DIALLED = "DIALLED"  # a phone number only if it is a valid one, with its country code
PIN = "PIN"  # a secret made of digits
TOKEN = "TOKEN"  # a secret only if it looks like one: a "token" may be a coin or a game piece

# These name a value wherever they stand.
LABELS = {
    c.PHONE: """phone, telephone, tel, cellphone, cell phone, mobile, fax, whatsapp, msisdn, landline, callback number,
        contact number, cell number, caller id, telefone, celular, telemovel, telefono, movil, telefon, telefonnummer,
        handy, handynummer, rufnummer, mobilnummer, cellulare, telefoon, telefoonnummer, mobiel, telefonu, komorka, gsm,
        телефон, тел, телефона, мобильный, 电话, 手机, 電話, 手機, 携帯, 전화, 휴대폰, هاتف, الهاتف, جوال, الجوال,
        फोन, मोबाइल, 핸드폰, 연락처, wa id, wa me, whatsapp id, viber, viber id, signal number""",
    c.DATE_OF_BIRTH: """dob, d o b, date of birth, birth date, birthday, bday, born, birth dt, date birth, nascimento,
        nascido, nascida, nasc, nacimiento, nacido, nacida, geburtsdatum, geboren, geb, geburtstag, naissance, ne le,
        nee le, nascita, nato il, nata il, geboortedatum, urodzenia, urodzony, urodzona, dogum tarihi, дата рождения,
        родился, родилась, 出生日期, 出生, 生日, 生年月日, 誕生日, 생년월일, تاريخ الميلاد, जन्म तिथि, जन्मतिथि""",
    c.SSN: "ssn, social security, soc sec, ss number, social",
    c.GOVERNMENT_ID: """passport, national id, national identity, national identification, national identifier,
        government id, gov id, state id, citizen id, identity card, identity number, id card, personal id, resident id,
        tax id, taxpayer id, tax number, taxpayer identification, tax identification, tin, drivers license,
        driver license, driver s license, drivers licence, driver licence, driver s licence, driving licence,
        driving license, dl number, residence permit, voter id, passaporte, pasaporte, reisepass, passnummer,
        passeport, passaporto, paspoort, paspoortnummer, paszport, paszportu, pasaport, паспорт, паспорта, 护照, 護照,
        パスポート, 旅券, جواز السفر, جواز, पासपोर्ट, fuhrerschein, permis de conduire, rijbewijs, prawo jazdy,
        ehliyet, 驾驶证, 免許証, 여권, 운전면허, """
    + ", ".join(national_id.labels for national_id in NATIONAL_IDS),
    c.MEDICAL_ID: """mrn, medical record, medical id, health plan, health insurance, insurance id,
        insurance member, health card, health id, cartella clinica, dossier medical, historia choroby, الملف الطبي,
        medicare, medicaid, mbi, chart number, hospital number, prontuario, carteirinha, historia clinica, nhc,
        versichertennummer, krankenversichertennummer, kvnr, 病历, 医保, 保険証, カルテ""",
    c.CREDIT_CARD: """credit card, debit card, card, cc number, cc num, visa, mastercard, amex, cartao, tarjeta,
        kreditkarte, kartennummer, carte bancaire, carta di credito, kredi karti, kart, karty, карта, карты, 信用卡,
        银行卡, カード, 카드, بطاقة, कार्ड""",
    c.BANK_ACCOUNT: """iban, bank account, bank acct, account number, account no, account num, acct number, acct no,
        acct num, checking account, savings account, clabe, bban, conta corrente, conta bancaria, cuenta bancaria,
        numero de cuenta, kontonummer, compte bancaire, numero de compte, conto corrente, rekeningnummer, numer konta,
        numer rachunku, hesap no, номер счета, 银行账号, 银行账户, 口座, 계좌, رقم الحساب, खाता संख्या""",
    PIN: """pin, pin code, passcode, cvv, cvc, cvv2, cvc2, cv2, csc, card code, digicode, security code,
        card verification, verification code, otp, one time code, 2fa code, mfa code, access code, door code,
        gate code, codigo de seguranca, codigo de seguridad, geheimzahl, cryptogramme, пин,
        验证码, 安全码, 暗証, 인증번호""",
    CODE: """device code, user code, recovery code, recovery codes, backup code, backup codes, recovery key, login code,
        sign in code, pairing code, reset code, activation code, authentication code, authenticator code, scratch codes,
        emergency codes, 2fa codes, mfa codes, one time codes, codigo de recuperacion, codigo de recuperacao,
        codigos de respaldo, codigo de verificacion, codigo de verificacao, code de recuperation, codes de secours,
        code de verification, wiederherstellungscode, geratecode, codice di recupero, herstelcode, код восстановления,
        резервный код, 恢复码, 备用码, 设备码, リカバリーコード,
        バックアップコード, 認証コード, 복구 코드, 백업 코드""",
    c.SECRET: """password, passwd, pwd, passphrase, pass phrase, secret, secret key, api key, access key, private key,
        signing key, encryption key, master key, account key, subscription key, auth key, app key, client key,
        access token, refresh token, auth token, api token, bearer token, session token, id token, bot token,
        private token, security token, seed phrase, recovery phrase, security answer, pgpassword,
        api schlussel, cle api, cle d api, clave api, clave de api, chave api, chave de api, chiave api, api sleutel,
        klucz api, api anahtari, ключ api, api ключ, api キー, api 키,
        senha, palavra passe, contrasena, passwort, kennwort, mot de passe, wachtwoord, haslo, sifre, parola, пароль,
        密码, 密碼, 口令, 密钥, パスワード, 비밀번호, كلمة المرور, كلمة السر, पासवर्ड, passord, losenord, adgangskode,
        kodeord, salasana, heslo, jelszo, lozinka, geslo, parool, slaptazodis, contrasenya, contrasinal, pasahitza,
        kata sandi, kata laluan, mat khau, парола, лозинка, κωδικός πρόσβασης, סיסמה, رمز عبور, گذرواژه, รหัสผ่าน,
        암호""",
    HARMLESS: """tracking, ref, sku, isbn, ean, upc, gtin, barcode, serial, version, ver, firmware, revision, oid, doi,
        timestamp, epoch, txn, imei, po, rma, routing, aba, sort code, zip, postcode, postal code, pin priority,
        gpio pin, data pin, clock pin, led pin, input pin, output pin,
        gift card, loyalty card, sim card, waybill, awb, call id, cell id, card id, vehicle identification, protocolo,
        rastreio, seguimiento, bestellnummer, bestellnr, auftragsnummer, seriennummer, seriennr, sendungsnummer,
        rechnungsnummer, artikelnummer, bestelnummer, ordernummer, factuurnummer,
        单号, 製造番号, 注文番号, 주문번호, 송장번호, """
    + ", ".join(
        f"{owner} account, {owner} account number, {owner} account no"
        for owner in ("aws", "amazon", "cloud", "gcp", "azure", "iam", "ad", "ads", "gl", "ledger", "service")
    ),
    THING: """order, invoice, ticket, reference, transaction, shipment, parcel, booking, confirmation, consignment,
        receipt, voucher, coupon, pedido, factura, fatura, bestellung, auftrag, rechnung, commande, facture, colis,
        ordine, fattura, spedizione, zamowienie, zamowienia, faktura, siparis, заказ, заказа, 订单, 注文, 伝票""",
    EVERYDAY: """part, product, item, model, release, build, section, chapter, kapitel, clause, amount, total, price,
        balance, flight, batch, lot, case, job, trace, request, stock, lote, serie, ロット""",
}

# In a sentence, these lead up to a number without being a name for it.
CUES = {
    c.PHONE: """ph, mob, call, callback, ring, dial, text me, sms, reach, cell, ligue, ligar, llame, llamar, appelez,
        позвоните"""
}

# `datadog_key` is a credential, where `cache_key` and `sort_key` are not.
_KEY_OWNERS = """admin consumer service shared hmac jwt webhook write adafruit airtable algolia anthropic azure
    cloudflare codecov cohere coinbase contentful datadog deepl discord dropbox etsy fastly finnhub flickr gemini
    heroku hubspot intercom kraken launchdarkly mailchimp mailgun mapbox maps meraki netlify okta openai
    rapidapi sendgrid sentry snyk stripe twilio twitch twitter yandex zendesk"""

_PASSWORD_OWNERS = "db database mysql pg redis smtp mail email ftp ssh wifi admin user root login auth proxy ldap mqtt"

# These name a value only as its key or column: in a sentence they mean too many things.
KEYS = {
    c.PERSON_NAME: """first name, last name, given name, family name, middle name, maiden name, surname, forename,
        fname, lname, full name, legal first name, preferred name, patient name, passenger name, guest name,
        cardholder, cardholder name, card holder, card holder name, name on card, employee name, student name,
        person name, spouse name, candidate name, sobrenome, nome completo, primeiro nome, apellido, nombre completo,
        vorname, nachname, familienname, prenom, nom de famille, cognome, voornaam, achternaam, imie, nazwisko, soyad,
        soyadi, ad soyad, фамилия, отчество, фио, 姓名, 氏名""",
    c.ADDRESS: """address, addr, street, address line, street line, endereco, logradouro, direccion, domicilio,
        adresse, anschrift, strasse, indirizzo, adres, straat, ulica, адрес, 地址, 住址, 住所, العنوان, पता""",
    c.PHONE: "cell, fone, portable, e164, ani",
    DIALLED: "to, from, recipient, recipient id, sender, caller, callee, destination, dial, src, dst",
    c.IP_ADDRESS: """ip, ip address, ip addr, ipv4, host, hostname, server, dns, nameserver, gateway, proxy, peer, cidr,
        remote addr, server address, host address, bind address, forwarded for, allowlist, whitelist, blocklist""",
    c.SECRET: "password confirmation, recovery code, psk, pre shared key, totp seed, "
    + ", ".join(f"{owner} pass, {owner} pw" for owner in _PASSWORD_OWNERS.split()),
    c.GOVERNMENT_ID: "id number, identification number",
    c.DATE_OF_BIRTH: "ddn, fdn, gebdat, birth",
    c.MEDICAL_ID: "insurance number, insurance policy",
    c.CREDIT_CARD: "pan, ccn",
    TOKEN: "token, pass, pw, credential, authorization, cookie, mnemonic, 令牌, "
    + ", ".join(f"{owner} key" for owner in _KEY_OWNERS.split()),
    HARMLESS: """page token, next token, continuation token, pagination token, sync token, cursor token, max token,
        idempotency token, request token, client token, cancel token, stop token, eos token, bos token, pad token,
        from token, to token, base token, quote token, input token, output token, boarding pass, day pass, season pass,
        render pass, first pass, prior authorization, mac address, web address, wallet address,
        token address, mint address, pair address, pool address, token mint,
        contract address, memory address, cell address, map pin, ncbi tax id, at, ts, time, date, uuid,
        public key token, public token, search token, offer token, cart token, resume token, change token,
        delta token, skip token, cancellation token, design token, syntax token, unk token, sep token, mask token,
        cls token, start token, end token, service full name, repo full name, repository full name,
        class full name, type full name, file full name, product full name, company full name, team full name,
        job full name, existing secret, pull secret, tls secret, secret name, secret ref, key name""",
}

# Words that may follow a label in a key without changing what it names: `phone_number`, `cpf_do_cliente`.
FILLERS = """number, numbers, num, no, nr, n, nbr, value, values, val, str, string, text, plain, plaintext, raw, list,
    new, old, current, confirm, repeat, primary, secondary, home, work, e164, full, of, the, user, customer, patient,
    do, da, de, del, du, cliente, client, titular, usuario, paciente, entrega, envio, livraison, contato, contacto,
    numero, nummer, numarasi, input, field, textbox, textfield, box, txt, entry, again, 号码, 号,
    番号, 號碼, 번, 호"""

# A key that starts with one of these asks or tells something about the value: `has_password`, `invalid_token`.
NOT_THE_VALUE = """has is use show hide include require requires enable max min no forgot invalid wrong missing
    incorrect expired err error msg label lbl hint prompt ask need needs allow"""

# What stands where there is no value.
NOTHING = (
    ",null,none,nil,true,false,yes,no,n/a,na,unknown,undefined,string,str,text,varchar,required,optional,redacted,"
    "hidden,empty,tbd,todo,default,anonymous,not provided,not set,off,include,omit,same-origin"
)

# After `password:` in code or documentation, these describe the value.
TYPES = """string bytes bool boolean number integer object dict list array char float double void never unknown self
    this value data input text varchar secure hashed encrypted plain write read inherit enabled disabled same
    pass continue break return raise function await async lambda"""

# A value made of these words alone only stands in for a secret.
STAND_INS = """secret token key password passwd pass pwd pw credential credentials api access auth refresh client
    private session bearer oauth id user x a the test fake dummy mock example sample some foo bar baz old new valid
    invalid bad wrong expired value string name"""

# Words in the name of a mailbox that is no person's.
ROLES = """team support service services sales info admin help helpdesk desk billing noreply no reply news newsletter
    office group list project foundation software security developers maintainers bot inc ltd gmbh llc customer
    accounts marketing alerts notifications contact hr it"""

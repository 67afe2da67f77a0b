"""Words that say what kind of value comes next, in keys and in sentences.

Spaces, case and accents do not matter when these are looked up. Entries are separated by commas.
"""

from toolveil import categories as c
from toolveil.detect.rules.national_ids import NATIONAL_IDS

# Kinds that are not categories.
HARMLESS = "HARMLESS"
PIN = "PIN"  # a secret made of digits
TOKEN = "TOKEN"  # a secret only if it looks like one: a "token" may be a coin or a game piece

# These name a value wherever they stand.
LABELS = {
    c.PHONE: """phone, telephone, tel, cellphone, cell phone, mobile, fax, whatsapp, msisdn, landline, callback number,
        contact number, cell number, caller id, telefone, celular, telemovel, telefono, movil, telefon, telefonnummer,
        handy, handynummer, rufnummer, mobilnummer, cellulare, telefoon, telefoonnummer, mobiel, telefonu, komorka, gsm,
        телефон, тел, телефона, мобильный, 电话, 手机, 電話, 手機, 携帯, 전화, 휴대폰, هاتف, الهاتف, جوال, الجوال,
        फोन, मोबाइल""",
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
        ehliyet, 驾驶证, 免許証, """
    + ", ".join(national_id.labels for national_id in NATIONAL_IDS),
    c.MEDICAL_ID: """mrn, medical record, medical id, health plan, health insurance, insurance id,
        insurance member, health card, health id, cartella clinica, dossier medical, historia choroby, الملف الطبي,
        medicare, medicaid, mbi, chart number, hospital number, prontuario, carteirinha, historia clinica, nhc,
        versichertennummer, krankenversichertennummer, kvnr, 病历, 医保, 保険証, カルテ""",
    c.CREDIT_CARD: """credit card, debit card, card, cc number, cc num, visa, mastercard, amex, cartao, tarjeta,
        kreditkarte, kartennummer, carte bancaire, carta di credito, kredi karti, kart, karty, карта, карты, 信用卡,
        银行卡, カード, بطاقة, कार्ड""",
    c.BANK_ACCOUNT: """iban, bank account, bank acct, account number, account no, account num, acct number, acct no,
        acct num, checking account, savings account, clabe, bban, conta corrente, conta bancaria, cuenta bancaria,
        numero de cuenta, kontonummer, compte bancaire, numero de compte, conto corrente, rekeningnummer, numer konta,
        numer rachunku, hesap no, номер счета, 银行账号, 银行账户, 口座, رقم الحساب, खाता संख्या""",
    PIN: """pin, pin code, passcode, cvv, cvc, cvv2, cvc2, cv2, csc, card code, digicode, security code,
        card verification, verification code, otp, one time code, 2fa code, mfa code, access code, door code,
        gate code, codigo de seguranca, codigo de seguridad, geheimzahl, cryptogramme, пин, 验证码, 安全码, 暗証""",
    c.SECRET: """password, passwd, pwd, passphrase, pass phrase, secret, secret key, api key, access key, private key,
        signing key, encryption key, master key, account key, subscription key, auth key, app key, client key,
        access token, refresh token, auth token, api token, bearer token, session token, id token, bot token,
        private token, security token, seed phrase, recovery phrase, recovery code, security answer, pgpassword,
        senha, palavra passe, contrasena, passwort, kennwort, mot de passe, wachtwoord, haslo, sifre, parola, пароль,
        密码, 密碼, 口令, 密钥, パスワード, 비밀번호, كلمة المرور, كلمة السر, पासवर्ड""",
    HARMLESS: """order, invoice, tracking, ticket, reference, ref, sku, isbn, ean, upc, gtin, barcode, serial, part,
        product, item, model, version, ver, release, firmware, build, revision, section, chapter, kapitel, clause, oid,
        timestamp, epoch, amount, total, price, balance, transaction, txn, shipment, parcel, booking, confirmation,
        flight, batch, lot, imei, po, rma, case, job, trace, request, routing, aba, sort code, zip, postcode,
        postal code, gift card, loyalty card, sim card, aws account, aws account number, waybill, awb, consignment,
        stock, receipt, voucher, coupon, call id, cell id, card id, vehicle identification, pedido, factura, fatura,
        protocolo, lote, serie, rastreio, seguimiento, bestellung, bestellnummer, bestellnr, auftrag, auftragsnummer,
        seriennummer, seriennr, sendungsnummer, rechnung, rechnungsnummer, artikelnummer, commande, facture, colis,
        ordine, fattura, spedizione, bestelnummer, ordernummer, factuurnummer, zamowienie, zamowienia, faktura, siparis,
        заказ, заказа, 订单, 单号, 注文, 製造番号, 伝票, ロット""",
}

# In a sentence, these lead up to a number without being a name for it.
CUES = {
    c.PHONE: "ph, mob, call, ring, dial, text me, sms, reach, cell, ligue, ligar, llame, llamar, appelez, позвоните"
}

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
    c.PHONE: "cell, fone, portable",
    c.GOVERNMENT_ID: "id number, identification number",
    c.MEDICAL_ID: "insurance number, insurance policy",
    c.CREDIT_CARD: "pan, ccn",
    TOKEN: "token, pass, pw, credential, authorization, cookie, mnemonic, 令牌",
    HARMLESS: """page token, next token, continuation token, pagination token, sync token, cursor token, max token,
        idempotency token, request token, client token, cancel token, stop token, eos token, bos token, pad token,
        from token, to token, base token, quote token, input token, output token, boarding pass, day pass, season pass,
        render pass, first pass, prior authorization, ip address, mac address, web address, wallet address,
        contract address, memory address, server address, host address, cell address, bind address, gpio pin, map pin,
        at, ts, time, date, uuid""",
}

# Words that may follow a label in a key without changing what it names: `phone_number`, `cpf_do_cliente`.
FILLERS = """number, numbers, num, no, nr, n, nbr, value, values, val, str, string, text, plain, plaintext, raw, list,
    new, old, current, confirm, repeat, primary, secondary, home, work, e164, full, of, the, user, customer, patient,
    do, da, de, del, du, cliente, client, titular, usuario, paciente, entrega, envio, livraison, contato, contacto,
    numero, nummer, numarasi, input, field, 号码, 号, 番号, 號碼"""

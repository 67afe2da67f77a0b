"""National, tax and health-system numbers.

After one of its labels any number counts, valid or not. With no label, only a shape that nothing
else has counts, and only if its check digit, where it has one, is right.
"""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple


class NationalId(NamedTuple):
    country: str
    labels: str
    shape: str | None = None
    # The python-stdnum module that holds the check.
    check: str | None = None


NATIONAL_IDS = (
    NationalId("AE", "emirates id, رقم الهوية, الهوية", r"784-\d{4}-\d{7}-\d"),
    NationalId("AR", "cuil, cuit", r"2[0347]-\d{8}-\d", "ar.cuit"),
    NationalId("AT", "svnr, sozialversicherungsnummer"),
    NationalId("AU", "tfn, tax file"),
    NationalId("BE", "rijksregisternummer, niss, registre national", r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d", "be.nn"),
    NationalId("BG", "egn, егн"),
    NationalId("BR", "cpf, rg, cnh, cns, pis", r"\d{3}\.\d{3}\.\d{3}-\d\d", "br.cpf"),
    NationalId("CA", "social insurance, sin number"),
    NationalId("CH", "ahv, avs", r"756\.\d{4}\.\d{4}\.\d\d", "ch.ssn"),
    NationalId("CL", "rut", r"\d{1,2}\.\d{3}\.\d{3}-[\dkK]", "cl.rut"),
    NationalId("CN", "身份证, 身份證, 身分證, 证件", r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]", "cn.ric"),
    NationalId("CO", "cedula"),
    NationalId("CZ", "rodne cislo", r"\d\d[0156]\d[0-3]\d/\d{4}", "cz.rc"),
    NationalId("DE", "steuer id, steueridentifikationsnummer, steuernummer, idnr, personalausweis, ausweisnummer"),
    NationalId("DK", "cpr"),
    NationalId("EE", "isikukood"),
    NationalId("EG", "الرقم القومي"),
    NationalId("ES", "dni, nif, seguridad social", r"\d{8}-?[A-Z]", "es.dni"),
    NationalId("ES", "numero nie", r"[XYZ]-?\d{7}-?[A-Z]", "es.nie"),
    NationalId("FI", "hetu, henkilotunnus", r"[0-3]\d[01]\d{3}[-+A]\d{3}[\dA-Y]", "fi.hetu"),
    NationalId("FR", "nir, securite sociale, secu", r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d", "fr.nir"),
    NationalId("GB", "nino, national insurance, ni number", r"[A-CEGHJ-PR-TW-Z]{2} \d\d \d\d \d\d [A-D]"),
    NationalId("GB", "nhs, taxpayer reference"),
    NationalId("GR", "amka, αφμ"),
    NationalId("HK", "hkid", r"[A-Z]{1,2}\d{6}\([\dA]\)"),
    NationalId("HR", "oib"),
    NationalId("ID", "nik, ktp, npwp"),
    NationalId("IE", "pps, ppsn"),
    NationalId("IL", "teudat zehut, תעודת זהות"),
    NationalId("IN", "aadhaar, aadhar, आधार", r"[2-9]\d{3} \d{4} \d{4}", "in_.aadhaar"),
    NationalId("IN", "pan card, pan number, पैन", r"[A-Z]{3}P[A-Z]\d{4}[A-Z]", "in_.pan"),
    NationalId("IT", "codice fiscale", r"[A-Z]{6}\d\d[A-EHLMPR-T]\d\d[A-Z]\d{3}[A-Z]", "it.codicefiscale"),
    NationalId("JP", "マイナンバー, 個人番号, 在留カード"),
    # Those issued since October 2020 have no check digit, so the birth date has to do.
    NationalId(
        "KR", "rrn, 주민등록, 주민번호, 외국인등록", r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]) ?- ?[1-8]\d{6}"
    ),
    NationalId("MX", "curp, nss", r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d", "mx.curp"),
    NationalId("MY", "mykad"),
    NationalId("NL", "bsn, burgerservicenummer"),
    NationalId("NO", "fødselsnummer"),
    NationalId("NZ", "ird"),
    NationalId("PK", "cnic", r"\d{5}-\d{7}-\d", "pk.cnic"),
    NationalId("PL", "pesel, dowod osobisty, dowodu"),
    NationalId("PT", "contribuinte, cartao de cidadao"),
    NationalId("RO", "cnp"),
    NationalId("RU", "снилс, инн, snils"),
    NationalId("SA", "iqama, الإقامة"),
    NationalId("SE", "personnummer", r"(?:19|20)?\d\d[01]\d[0-3]\d-\d{4}", "se.personnummer"),
    NationalId("SG", "nric"),
    NationalId("TH", "thai id", r"\d-\d{4}-\d{5}-\d\d-\d", "th.pin"),
    NationalId("TR", "tckn, kimlik"),
    NationalId("US", "itin", r"9\d\d-[5-9]\d-\d{4}"),
    NationalId("ZA", "sa id, south african id"),
)


@cache
def _checker(name: str) -> Any:
    return import_module(f"stdnum.{name}")


def passes(check: str | None, number: str) -> bool:
    return check is None or bool(_checker(check).is_valid(number))

import base64

import pytest

from toolveil import Blocked

EMAIL = "mira.holt@example.org"
OTHER_EMAIL = "daniel@example.net"
PHONE = "415-555-0137"
PDF = base64.b64encode(b"%PDF-1.7\n" + bytes(range(256))).decode()


def b64(text):
    return base64.b64encode(text.encode()).decode()


def blocked(redactor, tool_name, arguments, **options):
    with pytest.raises(Blocked) as caught:
        redactor.redact(tool_name, arguments, **options)
    return caught.value

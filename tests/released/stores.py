import shutil
import sqlite3
from contextlib import closing


def unpack(frozen, home, secret_key, audit_public_key):
    """Lays a frozen store out as its release had left it."""
    for folder in ("keys", "buffer"):
        (home / folder).mkdir(parents=True)
    (home / "keys" / "secret.key").write_text(secret_key)
    (home / "keys" / "audit-public.pem").write_text(audit_public_key)
    shutil.copy(frozen / "buffered.json", home / "buffer")
    with closing(sqlite3.connect(home / "toolveil.db")) as connection:
        connection.executescript((frozen / "toolveil.sql").read_text())

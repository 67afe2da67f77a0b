"""Everything that is kept: keys, the audit trail and the vault, on SQLite or PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import sqlalchemy as sa

from toolveil.alerts import Alerts
from toolveil.errors import ConfigError, StoreError
from toolveil.policy import Policy, StoreSettings
from toolveil.store.audit import AuditLog
from toolveil.store.buffer import Buffer
from toolveil.store.database import Database
from toolveil.store.heads import Heads
from toolveil.store.keys import ADVICE, Keyring, make_keys_if_absent
from toolveil.store.private_keys import PrivateKeys
from toolveil.store.schema import update_schema
from toolveil.store.tables import store_facts
from toolveil.store.vaults import Vaults

_FINGERPRINT = "secret_fingerprint"


def home_folder(settings: StoreSettings) -> Path:
    return (settings.home or platformdirs.user_data_path("toolveil")).expanduser().absolute()


class Store:
    """Opens a policy's store, making the folder, the keys and the tables on the first run.

    With a `private_folder`, the private half of new keys is written there and nowhere else.
    """

    def __init__(self, policy: Policy, *, must_exist: bool = False, private_folder: Path | None = None) -> None:
        settings = policy.store
        self.home = home_folder(settings)
        keys_folder = (settings.keys or self.home / "keys").expanduser().absolute()
        self.private_keys = PrivateKeys(self.home, keys_folder)
        if private_folder:
            self.private_keys.check_is_away(private_folder)
        self.alerts = Alerts(policy.alerts)
        default_file = self.home / "toolveil.db"
        address = sa.URL.create("sqlite", database=str(default_file))
        with _as_config_error():
            if must_exist and not settings.database_url and not default_file.exists():
                raise ConfigError(f"there is no store in {self.home}; set TOOLVEIL_HOME to the gateway's folder")
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.database = Database(settings.database_url.get_secret_value() if settings.database_url else address)
        try:
            with _as_config_error():
                self._open(settings, keys_folder, private_folder)
        except BaseException as error:
            self.database.close()
            if isinstance(error, StoreError) and self.database.file:
                raise self.database.file.unusable(error) from None
            raise

    def _open(self, settings: StoreSettings, keys_folder: Path, private_folder: Path | None) -> None:
        update_schema(self.database)
        buffer = Buffer(self.home / "buffer")
        self.keys = self._open_keys(keys_folder, private_folder, buffer)
        if self.database.file:
            self.database.file.mark_in_use()
        may_buffer = self.database.is_sqlite if settings.persistent_buffer is None else settings.persistent_buffer
        self.heads = Heads(self.database, self.alerts, settings.heads_seconds)
        self.audit = AuditLog(self.database, buffer, self.alerts, self.heads, may_buffer=may_buffer)
        self.vaults = Vaults(self.database, self.keys, self.audit)

    def check_may_serve(self, *, is_exposed: bool = False) -> None:
        """On a laptop the private key is in its owner's folder. On a server an intruder would get every original."""
        if (is_exposed or not self.database.is_sqlite) and (files := self.private_keys.at_hand()):
            who = "a service that listens beyond loopback" if is_exposed else "a gateway on PostgreSQL"
            raise ConfigError(
                f"{who} does not start while the private audit key, which opens every original, is in "
                f"{files[0].parent}; move it, and keep it safe, with: toolveil audit move-key FOLDER"
            )

    def close(self) -> None:
        self.vaults.close()
        self.audit.close()
        self.heads.close()
        self.alerts.close()
        self.database.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_keys(self, folder: Path, private_folder: Path | None, buffer: Buffer) -> Keyring:
        """The first gateway makes the keys and leaves their fingerprint, and every later one must match it."""
        query = sa.select(store_facts.c.value).where(store_facts.c.name == _FINGERPRINT)
        with self.database.begin() as connection:
            recorded = connection.scalar(query)
            if recorded is None and not buffer.files():
                make_keys_if_absent(folder, private_folder)
            keys = Keyring(folder)
            ours = keys.digest("fingerprint").hex()[:32]
            if recorded is None:
                self.database.add_rows_within(connection.connection, {store_facts.name: [(_FINGERPRINT, ours)]})
                recorded = connection.scalar(query)
        if recorded != ours:
            raise ConfigError(f"the keys in {folder} are not the ones that this database is encrypted with; {ADVICE}")
        return keys


@contextmanager
def _as_config_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigError(
            f"cannot use {error.filename or 'the state folder'}: {problem}; see to that, or set TOOLVEIL_HOME"
        ) from None

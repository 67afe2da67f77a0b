"""Everything that is kept: keys, the audit trail and the vault, on SQLite or PostgreSQL."""

from pathlib import Path

import platformdirs
import sqlalchemy as sa

from toolveil.alerts import Alerts
from toolveil.errors import ConfigError
from toolveil.policy import Policy, StoreSettings
from toolveil.store.audit import AuditLog
from toolveil.store.buffer import Buffer
from toolveil.store.database import Database
from toolveil.store.keys import Keyring
from toolveil.store.tables import store_facts
from toolveil.store.vault import Vaults


def home_folder(settings: StoreSettings) -> Path:
    return (settings.home or platformdirs.user_data_path("toolveil")).expanduser().absolute()


class Store:
    """Opens a policy's store, making the folder, the keys and the tables on the first run."""

    def __init__(self, policy: Policy, *, must_exist: bool = False) -> None:
        settings = policy.store
        self.home = home_folder(settings)
        self.alerts = Alerts(policy.alerts)
        default_address = sa.URL.create("sqlite", database=str(self.home / "toolveil.db")).render_as_string()
        if must_exist and not settings.database_url and not (self.home / "toolveil.db").exists():
            raise ConfigError(f"there is no store in {self.home}; set TOOLVEIL_HOME to the gateway's folder")
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.keys = Keyring((settings.keys or self.home / "keys").expanduser().absolute())
            self.database = Database(
                settings.database_url.get_secret_value() if settings.database_url else default_address
            )
        except OSError as error:
            raise ConfigError(f"cannot use {error.filename}: {error.strerror}; set TOOLVEIL_HOME") from None
        try:
            self._check_keys()
            may_buffer = self.database.is_sqlite if settings.persistent_buffer is None else settings.persistent_buffer
            self.audit = AuditLog(self.database, Buffer(self.home / "buffer"), self.alerts, may_buffer=may_buffer)
        except BaseException:
            self.database.close()
            raise
        self.vaults = Vaults(self.database, self.keys, self.audit)

    def close(self) -> None:
        self.vaults.close()
        self.audit.close()
        self.alerts.close()
        self.database.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_keys(self) -> None:
        """The first gateway leaves its secret's fingerprint, and every later one must match it."""
        ours = self.keys.digest("fingerprint").hex()[:32]
        query = sa.select(store_facts.c.value).where(store_facts.c.name == "secret_fingerprint")
        with self.database.begin() as connection:
            if connection.scalar(query) is None:
                insert = self.database.insert(store_facts).on_conflict_do_nothing()
                connection.execute(insert, {"name": "secret_fingerprint", "value": ours})
            if connection.scalar(query) != ours:
                raise ConfigError(
                    f"the keys in {self.keys.folder} are not the ones that this database is encrypted with; "
                    "give every gateway the same keys folder (TOOLVEIL_STORE__KEYS)"
                )

"""The connection to PostgreSQL. Whatever toolveil relies on is set here, and not left to the server's defaults.

A pooler such as PgBouncer lends a connection for one transaction, and refuses most options at connect time. So each
transaction makes its own settings, and nothing is prepared on the server.
"""

from typing import Any

import sqlalchemy as sa

from toolveil.errors import ConfigError
from toolveil.store.sqlite_file import SECONDS_TO_WAIT

_OPTIONS = {
    "client_encoding": "utf8",
    "connect_timeout": SECONDS_TO_WAIT,
    "tcp_user_timeout": 2000 * SECONDS_TO_WAIT,
    # Without these, a reply from a host that has vanished is awaited for two hours.
    "keepalives_idle": SECONDS_TO_WAIT,
    "keepalives_interval": SECONDS_TO_WAIT,
}
_LOCK_TIMEOUT = f"SET LOCAL lock_timeout = '{SECONDS_TO_WAIT}s'"
# Every mode but `off` waits for the server's own disk. What they say about standbys is the operator's choice.
_DURABLE = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
# The level cannot change after a query, which the settings were.
BEGIN_SNAPSHOT = f"ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_LOCK_TIMEOUT}"


def engine(url: sa.URL) -> sa.Engine:
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise ConfigError("the database must be PostgreSQL or an SQLite file")
    options = {name: value for name, value in _OPTIONS.items() if name not in url.query}
    try:
        made = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args=options | {"prepare_threshold": None},
            hide_parameters=True,
            # Writers of a vault take turns by a lock on its row, and must then see what the last one wrote.
            isolation_level="READ COMMITTED",
        )
    except ImportError:
        raise ConfigError("PostgreSQL needs toolveil's postgres extra") from None
    sa.event.listen(made, "checkout", _begin)
    return made


def _begin(connection: Any, *_: object) -> None:
    """This takes the place of the pool's ping, so it costs no further round trip."""
    try:
        connection.execute(f"{_LOCK_TIMEOUT}; {_DURABLE}")
    except connection.Error as error:
        if connection.closed:
            raise sa.exc.DisconnectionError from error  # the pool then tries a new connection
        raise

"""`toolveil keys`."""

import sys
from typing import Annotated

import typer

from toolveil.cli.common import PolicyOption
from toolveil.cli.people import open_store, print_table
from toolveil.roles import Role

app = typer.Typer(help="Access keys for the service, the console and break-glass.", no_args_is_help=True)


@app.command()
def create(
    account: Annotated[str, typer.Option(help="The account that the key belongs to.")],
    role: Annotated[
        list[Role] | None, typer.Option(case_sensitive=False, help="Repeat for several. Default: redact and restore.")
    ] = None,
    holder: Annotated[str, typer.Option(help="The person who holds it, for the review and audit roles.")] = "",
    policy: PolicyOption = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    from toolveil.store.api_keys import DEFAULT_ROLES, ApiKeys

    with open_store(policy, must_exist=False) as store:
        secret, key = ApiKeys(store).create(account, role or DEFAULT_ROLES, holder)
    print(secret)
    print(f"key {key.id} for account {account}, with roles: {', '.join(sorted(key.roles))}", file=sys.stderr)


@app.command("list")
def list_keys(policy: PolicyOption = None) -> None:
    """Show every key's id, account, holder and roles."""
    from toolveil.store.api_keys import ApiKeys
    from toolveil.store.tables import show_time

    with open_store(policy) as store:
        keys = ApiKeys(store).all()

    def day(at: int | None) -> str:
        return show_time(at)[:10] if at else ""

    rows = ((k.id, k.account, k.holder, " ".join(sorted(k.roles)), day(k.created_at), day(k.revoked_at)) for k in keys)
    print_table(("id", "account", "holder", "roles", "created", "revoked"), rows, "there are no keys")


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")], policy: PolicyOption = None) -> None:
    """End a key, on every replica."""
    from toolveil.store.api_keys import ApiKeys

    with open_store(policy) as store:
        ApiKeys(store).revoke(key_id)
    print(f"revoked {key_id}")

"""A person at the console, over plain HTTP."""

import re

from tests.server.running import client_of
from toolveil.store.api_keys import ApiKeys, Role


def person(server, *roles, account="acme"):
    """The secret and the key."""
    return ApiKeys(server.store).create(account, [Role(role) for role in roles], "rita")


class Visitor:
    """Signed in if it is given roles."""

    def __init__(self, server, *roles, account="acme"):
        self.http = client_of(f"{server.url}/console")
        if roles:
            self.secret, self.key = person(server, *roles, account=account)
            assert self.sign_in(self.secret).status_code == 303

    def get(self, page, **query):
        return self.http.get(page, params=query or None)

    def token(self, page="try"):
        return re.search(r'name="token" value="(\w+)"', self.get(page).text)[1]

    def sign_in(self, secret, headers=None):
        return self.http.post("sign-in", data={"key": secret, "token": self.token("sign-in")}, headers=headers)

    def post(self, page, **form):
        return self.http.post(page, data={"token": self.token()} | form)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()

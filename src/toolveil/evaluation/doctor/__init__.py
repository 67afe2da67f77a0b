"""Checks a set-up. Its probe calls are invented, and none reaches the real audit trail."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from toolveil.alerts import Alert, Undelivered, deliver
from toolveil.categories import canonical
from toolveil.errors import ToolveilError
from toolveil.evaluation.doctor.check import Check, strict
from toolveil.policy import Policy, ToolPolicy, load_policy
from toolveil.store import Store
from toolveil.store.tables import store_facts
from toolveil.trial import trial_gateway

_EMAIL, _NAME = "h.marsh@example.org", "Helena Marsh"


def examine(source: Path | None, *, send_test_alert: bool) -> Iterator[Check]:
    try:
        policy = load_policy(source)
    except ToolveilError as error:
        yield Check("fail", "policy", str(error))
        return
    parts = {
        "policy": _check_policy(policy),
        "detectors": _check_detectors(policy),
        "store": _check_store(policy),
        "alerts": _check_alerts(policy, send_test_alert),
        "LLM": _check_llm(policy),
    }
    for subject, checks in parts.items():
        try:
            yield from checks
        except (ToolveilError, OSError) as error:
            yield Check("fail", subject, str(error))


def _check_policy(policy: Policy) -> Iterator[Check]:
    yield Check("ok", "policy", f"{policy.slug} ({policy.digest()}), tool entries: {len(policy.tools)}")
    if policy.observe:
        yield Check("warn", "policy", "observe is on, so calls are sent unchanged")
    if unchanged := [glob for glob, tool in policy.tools.items() if tool.bypass or tool.observe]:
        yield Check("warn", "policy", f"bypassed or observed, and so sent unchanged: {', '.join(unchanged)}")
    for entry in (entry for tool in policy.tools.values() for entry in tool.block if not entry.categories):
        if (name := canonical(entry.path or "")) in policy.all_categories:
            advice = f'for the category, write {{categories = ["{name}"]}}'
            yield Check("warn", "policy", f'block = "{entry.path}" covers only an argument of that name; {advice}')


def _check_detectors(policy: Policy) -> Iterator[Check]:
    has_tagger = policy.tagger.enabled and not policy.rules_only
    with trial_gateway(strict(policy, tools={"*": ToolPolicy(skip_llm=True)})) as gateway:
        sent = gateway.redact("add_note", {"text": f"Please refund {_NAME}, and write to {_EMAIL}"}).arguments["text"]
    if _EMAIL in sent:
        yield Check("fail", "detectors", "the rules missed a planted email address")
    elif not has_tagger:
        names = "only the LLM finds names" if policy.llm else "with rules_only, names in free text get through"
        yield Check("warn", "detectors", f"the rules work; {names}")
    elif any(word in sent for word in _NAME.split()):
        yield Check("fail", "detectors", "the tagger missed a planted name; check tagger.model and tagger.threshold")
    else:
        yield Check("ok", "detectors", "the rules and the tagger found the planted values")


def _check_store(policy: Policy) -> Iterator[Check]:
    with Store(policy) as store:
        with store.database.begin() as connection:
            connection.execute(store_facts.update().values(value=store_facts.c.value))  # a write that changes nothing
        tempfile.TemporaryFile(dir=store.home).close()
        kind = "SQLite" if store.database.is_sqlite else "PostgreSQL"
        yield Check("ok", "store", f"the {kind} database and the folder {store.home} can be written")
        if damaged := list(store.home.glob("buffer/*.damaged")):
            yield Check("fail", "store", f"buffered audit records could not be read: see {damaged[0]}")
        yield from _check_keys(store)


def _check_keys(store: Store) -> Iterator[Check]:
    keys, private = store.keys, store.private_keys.at_hand()
    if private:
        problem = f"the private key is still in {private[0].parent}, so this host can read every original"
        advice = "move it with: toolveil audit move-key FOLDER"
        yield Check("warn" if store.database.is_sqlite else "fail", "audit key", f"{problem}; {advice}")
    else:
        yield Check("ok", "audit key", f"no private key is left in {keys.folder}")
    for file in (keys.folder / "secret.key", *private):
        if os.name == "posix" and file.stat().st_mode & 0o004 and file.parent.stat().st_mode & 0o001:
            yield Check("warn", "audit key", f"any user may read {file}; give it mode 600")


def _check_alerts(policy: Policy, send_test_alert: bool) -> Iterator[Check]:
    if not policy.alerts.webhooks:
        yield Check("fail" if send_test_alert else "warn", "alerts", "no webhook is set, so faults are only logged")
    for number, webhook in enumerate(policy.alerts.webhooks, 1):
        name = f"webhook {number} ({webhook.format})"
        if not send_test_alert:
            yield Check("ok", "alerts", f"{name} is set; --send-test-alert tries it")
            continue
        try:
            deliver(webhook, Alert("test_alert", "doctor", "sent by toolveil doctor; nothing is wrong"), attempts=1)
            yield Check("ok", "alerts", f"{name} took the test alert")
        except Undelivered as error:
            yield Check("fail", "alerts", f"{name}: {error}")


def _check_llm(policy: Policy) -> Iterator[Check]:
    if policy.llm:
        from toolveil.evaluation.doctor.llm import check_llm

        yield from check_llm(policy, policy.llm)
    else:
        yield Check("ok", "LLM", "none is set")

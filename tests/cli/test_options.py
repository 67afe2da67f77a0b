def test_filters_take_any_case(gateway, run):
    gateway.redact("t", {"card": "4111 1111 1111 1111"})
    gateway.redact("t", {"to": "ana@example.com"})
    filters = "--category", "credit card", "--outcome", "Allowed", "--kind", "CALL"
    assert len(run("audit", "export", *filters, "--format", "JSONL").stdout.splitlines()) == 1

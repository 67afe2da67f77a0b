# Save as .github/workflows/toolveil.yml. It fails a change that leaks more, or breaks more calls.
#
# Make the baseline once and commit it. Repeat the command to accept a change:
#   toolveil eval eval/calls.jsonl --policy toolveil.toml --baseline eval/baseline.json --update-baseline
# If the policy has an [llm] section, add --record eval/replies.json there, and --replay eval/replies.json below.
name: toolveil

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Your requirements pin toolveil, so that an upgrade goes through the gate too.
      - run: pip install -r requirements.txt
      # Without --show-values the reports quote none of your calls.
      - run: >
          toolveil eval eval/calls.jsonl --policy toolveil.toml --baseline eval/baseline.json
          --markdown "$GITHUB_STEP_SUMMARY" --junit reports/toolveil.xml --html reports/toolveil.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: toolveil-report
          path: reports/

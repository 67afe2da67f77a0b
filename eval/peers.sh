#!/usr/bin/env bash
# Runs peers.py in environments of its own, which the first run builds.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare rampart rampart-requirements.txt ""
prepare env peers-requirements.txt ""
exec "$env/bin/python" "$here/peers.py" "$@"

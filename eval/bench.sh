#!/usr/bin/env bash
# Runs the benchmark in environments of its own, which the first run builds.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare rampart rampart-requirements.txt ""
# Not the peers' environment: spaCy imports torch where it finds it, which adds to Presidio's start-up and memory.
prepare bench presidio-requirements.txt "[server,postgres,mcp,langchain,openai-agents,pydantic-ai,anthropic]"
PYTHONPATH=$PYTHONPATH:$here exec "$env/bin/python" -m bench "$@"

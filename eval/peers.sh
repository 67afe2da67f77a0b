#!/usr/bin/env bash
# Runs peers.py in an environment of its own, which the first run builds. Needs Python 3.11 and micromamba.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
env=${PEERS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/toolveil-peers}/env
wanted=$(cat "$here/peers-requirements.txt" "$here/../pyproject.toml" | cksum)

if [ "$(cat "$env/installed" 2>/dev/null)" != "$wanted" ]; then
  echo "Installing the peers in $env" >&2
  [ -x "$env/bin/pip" ] || python3 -m venv "$env"
  "$env/bin/pip" install --quiet -r "$here/peers-requirements.txt" -e "$here/.." >&2
  site=$("$env/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  if [ ! -d "$site/en_core_web_lg" ]; then
    # spaCy's models are not on PyPI. This one is plain files, so it needs nothing else from conda.
    micromamba create --quiet --yes --no-deps -p "$env/model" -c conda-forge spacy-model-en_core_web_lg >&2
    mv "$env"/model/en_core_web_lg* "$site"
    rm -r "$env/model"
  fi
  echo "$wanted" >"$env/installed"
fi
exec "$env/bin/python" "$here/peers.py" "$@"

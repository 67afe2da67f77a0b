# Sourced by bench.sh and peers.sh. Needs Python 3.11 and micromamba.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# An environment serves every checkout, and must run this one's source.
export PYTHONPATH=$here/../src
unset PYTHONDONTWRITEBYTECODE  # or each start compiles the source, as an installed package does not

# prepare NAME REQUIREMENTS EXTRAS: builds an environment, unless it is up to date, and sets $env to it.
prepare() {
  env=${PEERS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/toolveil-peers}/$1
  local wanted site
  wanted=$({ cat "$here"/*-requirements.txt "$here/../pyproject.toml"; echo "$3"; } | cksum)
  [ "$(cat "$env/installed" 2>/dev/null)" != "$wanted" ] || return 0

  echo "Installing in $env" >&2
  [ -x "$env/bin/pip" ] || python3 -m venv "$env"
  "$env/bin/pip" install --quiet -r "$here/$2" -e "$here/..$3" >&2
  site=$("$env/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  if [ -d "$site/spacy" ] && [ ! -d "$site/en_core_web_lg" ]; then
    # spaCy's models are not on PyPI. This one is plain files, so it needs nothing else from conda.
    micromamba create --quiet --yes --no-deps -p "$env/model" -c conda-forge spacy-model-en_core_web_lg >&2
    mv "$env"/model/en_core_web_lg* "$site"
    rm -r "$env/model"
  fi
  echo "$wanted" >"$env/installed"
}

# Shared by ./dev and the other set-up scripts. Sourced, never run.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
DEPS=$ROOT/build/deps

say() { printf '==> %s\n' "$*" >&2; }

# apt_install PACKAGE...: installs those that are missing.
apt_install() {
  local installed missing=() package as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get -qq -o DPkg::Lock::Timeout=300 update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# stamped NAME FILE... -- COMMAND...: runs the command unless it last succeeded on the same files.
stamped() {
  local stamp=$DEPS/stamps/$1 files=() digest
  shift
  while [[ $1 != -- ]]; do files+=("$1") && shift; done
  shift
  digest=$(cat "${files[@]}" </dev/null | sha256sum)
  [[ -f $stamp && $(<"$stamp") == "$digest" ]] && return 0
  mkdir -p "$DEPS/stamps"
  "$@"
  echo "$digest" >"$stamp"
}

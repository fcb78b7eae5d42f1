# Debian's prometheus and promtool, in build/deps. The package is unpacked, not installed: that would start a
# server on every interface.
setup_prometheus() {
  [[ -x $DEPS/prometheus/usr/bin/promtool ]] && return 0
  say "unpacking prometheus"
  local work=$DEPS/prometheus.download as_root=()
  ((EUID == 0)) || as_root=(sudo)
  rm -rf "$work" "$DEPS/prometheus"
  mkdir -p "$work"
  "${as_root[@]}" apt-get -qq -o DPkg::Lock::Timeout=300 update
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus)
  dpkg-deb --extract "$work"/prometheus_*.deb "$work/unpacked"
  mv "$work/unpacked" "$DEPS/prometheus"
  rm -rf "$work"
}

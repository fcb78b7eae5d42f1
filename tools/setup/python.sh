# shellcheck shell=bash
# Defines setup_python: the pinned Python clients and checkers in $DEPS/venv, and kcat.

setup_python() {
  apt_install python3 python3-venv kcat
  stamped python "$ROOT/requirements.txt" -- install_python_packages
}

install_python_packages() {
  say "Installing Python packages"
  /usr/bin/python3 -m venv "$DEPS/venv" &&
    "$DEPS/venv/bin/pip" install --quiet --disable-pip-version-check -r "$ROOT/requirements.txt"
}

# shellcheck shell=bash
# Defines what the web console needs: setup_console to build it, setup_browser to test it, lint_console and
# format_console.

setup_console() {
  command -v node >/dev/null || apt_install nodejs
  command -v npm >/dev/null || apt_install npm
}

setup_browser() { command -v chromium >/dev/null || apt_install chromium fonts-dejavu-core; }

setup_console_checkers() {
  setup_console
  stamped console "$ROOT"/console/package{,-lock}.json -- install_console_checkers
}

install_console_checkers() {
  say "Installing the console's checkers"
  mkdir -p "$DEPS/console" && cp "$ROOT"/console/package{,-lock}.json "$DEPS/console" &&
    (cd "$DEPS/console" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
}

# The checkers look for packages beside the sources, so they run on a copy.
lint_console() {
  setup_console_checkers
  rm -rf "$DEPS"/console/{src,static}
  cp -r "$ROOT"/console/{src,static,bundle.mjs,eslint.config.js,tsconfig.json} "$DEPS/console"
  (
    cd "$DEPS/console" && PATH=$PWD/node_modules/.bin:$PATH &&
      tsc && eslint --max-warnings 0 src bundle.mjs && prettier --log-level warn --check src ./*.*js
  ) && echo "lint: the console is clean"
}

format_console() {
  setup_console_checkers
  (cd "$ROOT/console" && "$DEPS/console/node_modules/.bin/prettier" --log-level warn --write src ./*.*js)
}

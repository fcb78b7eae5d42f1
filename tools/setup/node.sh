# shellcheck shell=bash
# Defines setup_node: KafkaJS in $DEPS/node/node_modules.

setup_node() {
  command -v node >/dev/null || apt_install nodejs
  command -v npm >/dev/null || apt_install npm
  local package=$ROOT/tests/interop/clients/node
  stamped kafkajs "$package"/package{,-lock}.json -- install_kafkajs "$package"
}

install_kafkajs() {
  say "Installing KafkaJS"
  mkdir -p "$DEPS/node" && cp "$1"/package{,-lock}.json "$DEPS/node" &&
    (cd "$DEPS/node" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
}

# shellcheck shell=bash
# Defines setup_zookeeper: the ZooKeeper server's jars in $DEPS/zookeeper/libs.

setup_zookeeper() {
  command -v javac >/dev/null || apt_install openjdk-17-jdk-headless
  command -v mvn >/dev/null || apt_install maven
  local pom=$ROOT/tests/interop/zookeeper/pom.xml
  stamped zookeeper "$pom" -- fetch_zookeeper "$pom"
}

fetch_zookeeper() {
  say "Fetching Apache ZooKeeper"
  rm -rf "$DEPS/zookeeper/libs"
  mvn --batch-mode --quiet --file "$1" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$DEPS/zookeeper/libs"
}

# shellcheck shell=bash
# Defines setup_java: Apache Kafka's jars in $DEPS/kafka/libs and the Java test programs in $DEPS/java-classes.
# Defines setup_connect: Kafka Connect's jars in $DEPS/connect/libs.

setup_java() {
  command -v javac >/dev/null || apt_install openjdk-17-jdk-headless
  command -v mvn >/dev/null || apt_install maven
  local pom=$ROOT/tests/interop/kafka/pom.xml sources
  stamped kafka "$pom" -- fetch_jars "Apache Kafka" "$pom" "$DEPS/kafka/libs"
  mapfile -t sources < <(find "$ROOT/tests/interop" -name '*.java' | sort)
  ((${#sources[@]} == 0)) || stamped java-classes "$pom" "${sources[@]}" -- compile_java "${sources[@]}"
}

setup_connect() {
  setup_java
  local pom=$ROOT/tests/interop/connect/pom.xml
  stamped connect "$pom" -- fetch_jars "Kafka Connect" "$pom" "$DEPS/connect/libs"
}

# fetch_jars TITLE POM FOLDER
fetch_jars() {
  say "Fetching $1"
  rm -rf "$3"
  mvn --batch-mode --quiet --file "$2" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$3"
}

compile_java() {
  say "Compiling the Java test programs"
  local fresh
  fresh=$(mktemp -d "$DEPS/java-classes.XXXXXX")
  if ! javac -J-XX:TieredStopAtLevel=1 --release 17 -proc:none -cp "$DEPS/kafka/libs/*" -d "$fresh" "$@"; then
    rm -rf "$fresh"
    return 1
  fi
  rm -rf "$DEPS/java-classes"
  mv "$fresh" "$DEPS/java-classes"
}

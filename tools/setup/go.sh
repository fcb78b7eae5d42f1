# shellcheck shell=bash
# Defines setup_go: the franz-go and sarama test driver, as $DEPS/bin/go-client.
# Defines setup_franz_go_suite: franz-go's pkg/kgo in $DEPS/kgo, and its tests as $DEPS/bin/kgo.test.

GO_VERSION=1.26.8
GO_SHA256_amd64=30c2b1bf7dcc88d3eb0a1364e47ddd9128edb3110a30e8a0ef61cd5856b31de7
GO_SHA256_arm64=02b36b6787b3ac767668f630e2998df45a3b1f9ffee08d1bf3ef6487cd658d99

setup_go() {
  local module=$ROOT/tests/interop/clients/go
  stamped go-client "${BASH_SOURCE[0]}" "$module"/go.{mod,sum} "$module"/*.go -- build_go_client "$module"
}

setup_franz_go_suite() {
  local module=$ROOT/tests/interop/franz_go
  stamped franz-go-suite "${BASH_SOURCE[0]}" "$module"/go.{mod,sum} -- build_franz_go_suite "$module"
}

build_go_client() {
  say "Building the Go clients"
  run_go build -C "$1" -buildvcs=false -o "$DEPS/bin/go-client" .
}

build_franz_go_suite() (
  say "Building franz-go's tests"
  # -modcacherw lets build/ be deleted.
  GOFLAGS="$(go env GOFLAGS 2>/dev/null || true) -modcacherw"
  export GOFLAGS GOMODCACHE=$DEPS/go-modules
  package=github.com/twmb/franz-go/pkg/kgo
  run_go test -C "$1" -c -vet=off -o "$DEPS/bin/kgo.test" "$package"
  source=$(run_go list -C "$1" -f '{{.Dir}}' "$package")
  ln -sfn "$source" "$DEPS/kgo"
)

run_go() {
  local go=go
  if ! go_is_new_enough; then
    go=$DEPS/go$GO_VERSION/bin/go
    [[ -x $go ]] || fetch_go || return
  fi
  env -u GOROOT GOTOOLCHAIN=local CGO_ENABLED=0 "$go" "$@"
}

go_is_new_enough() {
  local have
  have=$(GOTOOLCHAIN=local go env GOVERSION 2>/dev/null) || return
  printf '%s\n' "go${GO_VERSION%.*}" "$have" | sort --check=quiet --version-sort
}

# Go publishes its toolchains as modules. Even Debian's old Go can download one, and it knows the user's proxy.
fetch_go() {
  say "Fetching Go $GO_VERSION"
  command -v go >/dev/null || apt_install golang-go || return
  apt_install ca-certificates unzip || return
  local arch version checksum scratch=$DEPS/go-download zip
  arch=$(go env GOHOSTARCH)
  version=v0.0.1-go$GO_VERSION.linux-$arch
  checksum=GO_SHA256_$arch
  zip=$(go env GOMODCACHE)/cache/download/golang.org/toolchain/@v/$version.zip
  rm -rf "$scratch" && mkdir -p "$scratch" &&
    (cd "$scratch" && GOTOOLCHAIN=local go mod download "golang.org/toolchain@$version") &&
    sha256sum --check --quiet <<<"${!checksum:?no Go toolchain is pinned for $arch}  $zip" &&
    unzip -q "$zip" -d "$scratch" &&
    chmod -R u+w "$scratch" && chmod -R +x "$scratch"/golang.org/toolchain@*/{bin,pkg/tool} &&
    mv "$scratch"/golang.org/toolchain@* "$DEPS/go$GO_VERSION" &&
    rm -rf "$scratch"
}

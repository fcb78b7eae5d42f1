# The compiler and the C++ libraries, all from Debian 12.
setup_cxx() {
  apt_install clang-19 lld-19 libstdc++-12-dev cmake ninja-build ccache python3 \
    libboost1.81-dev libisal-dev zlib1g-dev libsnappy-dev liblz4-dev libzstd-dev \
    libfmt-dev libspdlog-dev libcli11-dev libzookeeper-mt-dev libre2-dev libssl-dev prometheus-cpp-dev
}

setup_cxx_tests() { apt_install libclang-rt-19-dev llvm-19 libgtest-dev libgmock-dev librapidcheck-dev; }

setup_cxx_lint() { apt_install clang-format-19 clang-tidy-19 clang-tools-19 git librdkafka-dev; }

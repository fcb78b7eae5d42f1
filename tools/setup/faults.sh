# shellcheck shell=bash
# Defines setup_faults: what the fault campaign needs to make a network of its own and cut its links.

setup_faults() { apt_install iproute2 nftables; }

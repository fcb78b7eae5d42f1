"""Makes the broker that `--broker` names."""

from harness import BROKERS

# Only timers differ from the defaults, so that tests of retention, compaction and session expiry end quickly.
SETTINGS = {"log.retention.check.interval.ms": 200, "log.cleaner.backoff.ms": 200, "group.min.session.timeout.ms": 100}
OWN_SETTINGS = {
    "kafka": {"log.initial.task.delay.ms": 0},
    "millrace": {"num.loops": 3},  # So that work crosses between loops on any machine.
}


def make_broker(config, folder, settings, security=None):
    kind = config.getoption("--broker")
    return BROKERS[kind](folder, SETTINGS | OWN_SETTINGS[kind] | settings, security=security)

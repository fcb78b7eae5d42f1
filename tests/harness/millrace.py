"""Millrace as a child process."""

from harness.broker import Broker, Settings
from harness.paths import millrace_binary
from harness.process import free_port
from harness.security import Security


class Millrace(Broker):
    name = "millrace"
    ready_text = "ready on "
    clean_exit_codes = (0,)

    def _base_settings(self) -> Settings:
        return {
            "listeners": f"PLAINTEXT://{self.bootstrap}",
            "http.listener": f"127.0.0.1:{free_port()}",
            "log.dirs": str(self.data_dir),
        }

    def _security_settings(self, security: Security) -> Settings:
        users = {"sasl.initial.users": ",".join(security.first_users)} if security.first_users else {}
        return security.settings() | users

    def _command(self) -> list[str]:
        overrides = [word for line in self._setting_lines() for word in ("--override", line)]
        return [str(millrace_binary()), "serve", *overrides]

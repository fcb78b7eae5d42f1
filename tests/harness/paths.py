"""Where `./dev` leaves what it builds and installs."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEPS = ROOT / "build" / "deps"


def millrace_binary() -> Path:
    return Path(os.environ.get("MILLRACE_BINARY", ROOT / "build" / "release" / "millrace")).resolve()

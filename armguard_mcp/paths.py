"""Where the package's data and a guard's state live."""

import os
import sys
from pathlib import Path

from armguard_mcp.errors import ArmguardError

SIM_NAMESPACE = "armguard_sim"
GATEWAY_SOCKET = "gateway.sock"
OPERATOR_SOCKET = "operator.sock"
SIM_SOCKET = "sim.sock"
LATCH_FILE = "latch.json"
AUDIT_FILE = "audit.jsonl"


def share_folder() -> Path:
    """Return the folder that holds `config/` and `urdf/`: the checkout, or the share folder of the install prefix."""
    package = Path(__file__).resolve().parent
    for folder in (package.parent, *(prefix / "share" / "armguard_mcp" for prefix in package.parents)):
        if (folder / "config" / "fr3.yaml").is_file():
            return folder
    raise ArmguardError(f"share/armguard_mcp is missing from the installation that holds {package}")


def import_path() -> str:
    """Return a PYTHONPATH under which a child process imports what this one does."""
    return os.pathsep.join([str(Path(__file__).parent.parent), *filter(None, sys.path)])


def state_root() -> Path:
    """Return the folder under which default state folders are made."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "armguard"


def gateway_links() -> Path:
    """Return the folder of links to launched cells. It ignores XDG_STATE_HOME, which MCP clients do not pass on."""
    return Path.home() / ".local" / "state" / "armguard" / "launched"


def launched_cells() -> list[Path]:
    """Return the state folders that were ever launched, running or not."""
    return sorted({link.resolve() for link in gateway_links().glob("*")})

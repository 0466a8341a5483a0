"""What tests and evaluations share: clients, benches, processes and small robots. It imports neither of them."""

from pathlib import Path

CASES = Path(__file__).with_name("cases")

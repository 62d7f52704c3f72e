"""How OpenMP's threads behave. Like the allocator's settings, this belongs to the command line program."""

import os

# GNU OpenMP's own 300,000 spins hold a core for milliseconds, while the thread that they wait for may have none.
# This many still bridge the gap between two operators. benchmarks/sharing.py measures both sides.
_SPINS_BEFORE_SLEEPING = 1000


def share_cores_politely() -> None:
    """Lets waiting threads sleep soon, unless the user has chosen otherwise. It must run before torch is imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS_BEFORE_SLEEPING))

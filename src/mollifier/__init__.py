"""Programs that learn: `mollifier.forth` (∂4) and `mollifier.datalog` (gNTP)."""

from mollifier.errors import MollifierError

__all__ = ["MollifierError", "__version__"]
__version__ = "0.1.0"

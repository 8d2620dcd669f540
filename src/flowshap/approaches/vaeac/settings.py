"""The sizes of VAEAC's networks, and how they are trained."""

from dataclasses import dataclass

from flowshap.approaches.shared.checks import require_between
from flowshap.options import whole_number


@dataclass(frozen=True)
class NetworkSettings:
    width: int = 64
    depth: int = 2
    """Hidden layers in each network."""
    latent: int = 8
    learning_rate: float = 0.004
    batch_size: int = 128
    max_epochs: int = 150
    patience: int = 12
    """Training stops after this many epochs without progress on the validation rows."""
    starts: int = 3
    """Random starts. The best after two epochs is continued."""
    validation_share: float = 0.2

    def __post_init__(self) -> None:
        for name in ("width", "depth", "latent", "batch_size", "max_epochs", "patience", "starts"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name, least=1))
        require_between(self.learning_rate, "learning_rate", 0, 1)
        require_between(self.validation_share, "validation_share", 0, 1)

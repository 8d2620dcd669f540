"""Messages on stderr, which leave stdout to the results."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Console:
    quiet: bool = False

    @property
    def progress(self) -> bool | None:
        """The explainers' option."""
        return False if self.quiet else None

    def say(self, message: str) -> None:
        if not self.quiet:
            print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr, flush=True)

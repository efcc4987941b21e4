"""Types of arguments. Only type checkers import this."""

import os
from datetime import timedelta
from typing import TypeAlias

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Time: TypeAlias = float | str | timedelta  # seconds, or text such as "20ms"

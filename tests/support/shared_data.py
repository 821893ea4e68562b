"""Public data with known answers. It is other people's, so it lives beside the checkout and not in it."""

from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not DATA.is_dir(), reason="the shared data folder is absent")

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data() -> Path:
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in shared/data beside the checkout")
    return folder

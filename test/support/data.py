"""Published answers, clips and bags that are kept beside the checkout, not in it."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"the outside test data is not at {DATA}")

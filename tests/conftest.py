import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.browser import browser, page  # noqa: F401 (fixtures)

# Test processes run side by side, so each keeps to one thread, as do the commands that they start.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# Without a GPU, Triton's kernels run in its interpreter. It reads this when it is first imported.
if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LUNGFEAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield

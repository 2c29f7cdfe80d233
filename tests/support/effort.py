"""Says how much of each slow suite to run: a share, or with OTTLA_TEST_WHOLE=1 (`make test-full`) the whole."""

import os

WHOLE = os.environ.get("OTTLA_TEST_WHOLE") == "1"


def share_or_whole(share: int, whole: int) -> int:
    return whole if WHOLE else share

"""`python -m cosmos_reason_ros` is `cosmos-reason`."""

import sys

from cosmos_reason_ros.cli.main import main

sys.exit(main())

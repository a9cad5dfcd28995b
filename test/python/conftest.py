import signal

import pytest

pytest.register_assert_rewrite("testing")

# A shell starts a background job with Ctrl-C ignored, and its children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

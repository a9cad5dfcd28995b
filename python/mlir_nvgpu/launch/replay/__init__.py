"""Makes a call on GPU arrays that is like an earlier one by only queueing its launches."""

"""A launch as data: the plan and its contract, which calls, replays and exports share."""

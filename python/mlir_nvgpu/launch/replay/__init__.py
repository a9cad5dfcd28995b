"""Makes a call on GPU arrays that is like an earlier one by only queueing its launches.

`recording` runs a call that has been made again on symbols, and `assembly` numbers the steps that
this leaves. The native `_launch.replay` then reads a later call's arguments as `readers` tells it,
finds the replay that takes them among those of `replays`, and runs its steps.
"""

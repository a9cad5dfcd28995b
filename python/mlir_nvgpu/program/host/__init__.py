"""Host functions that are more than a launch plan: native code, and the runtime it calls."""

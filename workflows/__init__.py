"""The `AgentSession` workflow. Deterministic: no I/O and no user code. Its rules are in `sojourn.core`."""

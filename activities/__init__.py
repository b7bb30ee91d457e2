"""The activities: model calls, tool calls, compaction, goal checks and hooks. All of a session's I/O."""

"""Sessions' records in the store. docs/audit.md lists their keys."""

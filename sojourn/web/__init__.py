"""The HTTP service behind `sojourn serve`."""

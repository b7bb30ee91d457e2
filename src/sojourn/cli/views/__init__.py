"""How things read on a terminal."""

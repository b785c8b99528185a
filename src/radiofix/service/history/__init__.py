"""Assets' history: what is kept of their fixes, for how long, and what it answers."""

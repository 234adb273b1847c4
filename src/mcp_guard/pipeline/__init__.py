"""One call, from any surface: check it, send it once, shrink its result, and record it."""

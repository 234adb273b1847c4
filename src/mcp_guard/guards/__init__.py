"""The guards as the gateway uses them: the rules of `core.guard`, with a clock, a disk and a resolver."""

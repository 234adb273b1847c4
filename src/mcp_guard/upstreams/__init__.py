"""The servers behind the gateway: starting them, talking to them, and remembering what they offer."""

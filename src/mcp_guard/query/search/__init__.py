"""`search`: the few places that best match some words, each with enough around it to answer a question."""

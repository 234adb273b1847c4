"""The configuration: where it is, what it may say, and how a mistake in it is reported."""

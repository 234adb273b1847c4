"""The sections of the configuration, one module a topic. The core takes them as its rules."""

"""Summaries of long prose by a local Ollama."""

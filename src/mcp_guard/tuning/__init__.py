"""Replays results under other settings, and checks views against their originals."""

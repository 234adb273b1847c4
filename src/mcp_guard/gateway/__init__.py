"""Several servers behind one surface: it routes requests for tools, prompts, resources and tasks."""

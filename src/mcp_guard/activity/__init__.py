"""What happened: the audit log, the statistics that are drawn from it, and captures of results."""

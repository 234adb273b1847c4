"""The stores in PostgreSQL, which replicas share. It needs the extra `team`."""

"""The stores as files in the state folder."""

"""The view of a list of records. `report.py` puts it together."""

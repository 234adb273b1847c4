"""Reading a result as data. Views and queries share these parsers, so the names in a note are real."""

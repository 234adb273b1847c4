"""What a table's cells mean. Parsers keep each cell's spelling; whatever counts, compares or sums asks here."""

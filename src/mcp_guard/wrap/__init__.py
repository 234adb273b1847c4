"""One server behind the guards and the shrinking, with all else passing through as it is."""

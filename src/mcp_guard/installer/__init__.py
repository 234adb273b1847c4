"""The hosts' own configuration files: finding them, reading their servers, and putting the gateway in and out."""

"""The switches and tool rules that hosts keep outside a server's entry, one module for each host."""

"""What `read_result` does with a snapshot: a module for each selector, and the paging that they share."""

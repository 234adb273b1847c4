"""What gateways keep between runs and share with each other."""

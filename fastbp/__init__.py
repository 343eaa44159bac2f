"""Fast CPU training of small feed-forward networks, with learning rates that set themselves."""

"""Problems, single runs, batches of trials and their checkpoints."""

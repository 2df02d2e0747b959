"""What the examples share: flags, readers, training, checkpoints and output."""

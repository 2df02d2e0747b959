"""What the examples share: flags, data sets, training, checkpoints and output."""

"""Other libraries' names and conventions on top of hypermath. ``import hypermath`` skips it."""

"""The reference that hypermath is held to. Its formulas share no code with the library."""

__all__: list[str] = []

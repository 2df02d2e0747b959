"""What several parts need: checks, dtypes, scalars, memory, switches, trees and estimators."""

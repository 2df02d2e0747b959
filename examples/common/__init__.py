"""What the examples share: flags, readers, training, checkpoints and output."""

from hypermath import require_extra

try:
    require_extra("examples", "matplotlib", "sklearn", "tqdm", "PIL", "pooch", "mlxtend")
except ModuleNotFoundError as error:
    raise SystemExit(f"error: {error}") from None

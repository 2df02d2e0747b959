from ..common.cli import launch
from .main import main

launch(main)

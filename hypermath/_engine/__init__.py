"""How a formula runs. Nothing here knows any geometry."""

"""Row programs: what a formula is traced into, and what is derived from that, for any writer."""

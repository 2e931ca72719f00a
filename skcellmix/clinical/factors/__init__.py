"""Which features go with the event, and how strongly."""

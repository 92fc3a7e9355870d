"""Other systems' recordings of their agents: read into one neutral record, whatever wrote them."""

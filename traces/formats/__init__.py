"""A reader for each format. Each gives the spans of a document that it knows."""

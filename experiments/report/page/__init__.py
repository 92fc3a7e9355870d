"""report.html and the page of a diff: one file each, which opens offline."""

"""Everything in words or pictures: the verdict, cautions, tables, charts and the page."""

PAGE_NAME = "report.html"
DIFF_PAGE_NAME = "diff.html"  # of a gate

"""Everything in words or pictures: the verdict, cautions, tables, charts and the page."""

PAGE_NAME = "report.html"
DIFF_PAGE_NAME, DIFF_SUMMARY_NAME = "diff.html", "diff.md"  # of a gate
TUNING_PAGE_NAME = "tuning.html"

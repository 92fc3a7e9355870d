"""Results for people: tables, charts and the HTML page."""

PAGE_NAME = "report.html"

"""Self-contained HTML pages with charts, for the report and the studies."""

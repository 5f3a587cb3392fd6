"""The report and the comparison, each one HTML file that works offline."""

"""Reading and writing scans, masks and weight files."""

"""The review viewer: a page in `static/`, and the local server that gives it one run."""

"""A report drawn as HTML: the whole page, and its top for a notebook. It writes no file."""

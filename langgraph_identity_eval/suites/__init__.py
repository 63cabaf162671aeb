"""The built-in suites as files: `publishing` writes them."""

"""`fix`: propose an edit of the prompt for each failed rule, and prove it on attacks that it has not seen."""

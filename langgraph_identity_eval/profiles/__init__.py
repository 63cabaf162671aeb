"""Who an agent is, as its own files or its prompt say. The methods that test a persona start from here."""

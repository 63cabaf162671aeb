"""One agent with private memory. The only package that knows LangGraph's internals."""

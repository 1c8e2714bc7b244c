"""Control-flow graphs, as data and as Mermaid or DOT."""

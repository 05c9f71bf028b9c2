"""Shows a diagnosis: as Markdown, on a terminal, or as JSON."""

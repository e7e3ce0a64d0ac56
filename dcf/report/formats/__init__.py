"""How a page is drawn as text: in a terminal, or as Markdown, LaTeX or CSV."""

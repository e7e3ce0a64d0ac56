"""How results are drawn as figures, with matplotlib."""

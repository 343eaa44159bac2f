"""Tables of results and figures, whatever they show."""

"""Tables, sound, versioned archives and atomic writes."""

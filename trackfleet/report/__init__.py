"""Tables, plots, the HTML page and overlay video."""

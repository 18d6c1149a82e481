"""Table files and model files. Nothing here knows what a model is."""

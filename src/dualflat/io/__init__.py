"""Model files, images and the writing of tables. Nothing here knows what a model is."""

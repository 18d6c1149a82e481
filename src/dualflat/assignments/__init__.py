"""p(component | all else): how scores become responsibilities, and those become weights."""

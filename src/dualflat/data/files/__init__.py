"""Table files, as pieces of cells that are still as they were written."""

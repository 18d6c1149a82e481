"""p(row | component): how members score rows, and how summaries of rows become members."""

"""k-means under any loss: seeding, exact labels, Lloyd's iteration and soft clustering."""

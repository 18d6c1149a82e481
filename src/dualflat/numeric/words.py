"""When words among numbers are strays, and when they make a column text."""

MOST_LEVELS = 200  # of a column of categories
RATING = 11  # whole numbers with so few levels are categories


def are_strays(words: int, distinct_words: int, numbers: int, distinct_numbers: int) -> bool:
    """One word is, or a tenth of the cells, or a few that recur among many different numbers."""
    if words <= max(min(1, numbers - 1), (words + numbers) / 10):
        return True
    return distinct_words <= 3 and distinct_numbers > RATING

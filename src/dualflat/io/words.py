"""What files and frames agree on: which words are gaps, and when they make a column text."""

GAP_WORDS = frozenset("NA na N/A n/a N.A. n.a. #N/A <NA> NaN nan NAN NULL null Null ?".split())  # noqa: SIM905
MOST_LEVELS = 200  # of a column of categories
RATING = 11  # whole numbers with so few levels are categories


def are_codes(with_leading_zeros: int, numbers: int) -> bool:
    """Whether whole numbers are labels, such as postcodes. One "07" among many is a slip."""
    return with_leading_zeros > max(numbers > 9, numbers / 50)


def are_strays(words: int, distinct_words: int, numbers: int, distinct_numbers: int) -> bool:
    """One word is, or a tenth of the cells, or a few that recur among many different numbers."""
    if words <= max(min(1, numbers - 1), (words + numbers) / 10):
        return True
    return distinct_words <= 3 and distinct_numbers > RATING

from borrowed import borrowed_tests

globals().update(borrowed_tests("sklearn.mixture.tests.test_gaussian_mixture"))

from borrowed import borrowed_tests

globals().update(borrowed_tests("sklearn.cluster.tests.test_k_means"))

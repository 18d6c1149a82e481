"""faiss and SuperKMeans with their defaults, behind scikit-learn's interface."""

import numpy as np


class Faiss:
    def __init__(self, k):
        self.k = k

    def fit(self, X):
        import faiss

        model = faiss.Kmeans(X.shape[1], self.k, min_points_per_centroid=1)
        model.train(X)
        self.cluster_centers_ = model.centroids
        return self

    def predict(self, X):
        import faiss

        return faiss.knn(X, self.cluster_centers_, 1)[1][:, 0]


class Super:
    def __init__(self, k, **settings):
        self.k, self.settings = k, settings

    def fit(self, X):
        self.cluster_centers_ = self._model(X).train(X)
        return self

    def predict(self, X):
        return self._model(X).assign(X, self.cluster_centers_)

    def _model(self, X):
        from superkmeans import SuperKMeans

        return SuperKMeans(self.k, X.shape[1], **self.settings)


def mean_loss(X, centres, labels):
    blocks = (slice(start, start + 5000) for start in range(0, len(X), 5000))
    return sum(np.square(X[b] - centres[labels[b]]).sum(dtype=float) for b in blocks) / len(X)

"""Settings that what was fitted depends on."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted


class TiedToSettings(BaseEstimator):
    """An estimator that is neither used nor saved once such a setting has changed."""

    def _tied_settings(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _note_settings(self) -> None:
        self._fitted_with = {name: getattr(self, name) for name in self._tied_settings()}

    def _check_fitted(self) -> None:
        check_is_fitted(self)
        for name, then in self._fitted_with.items():
            if (now := getattr(self, name)) != then:
                raise ValueError(
                    f"this {type(self).__name__} was fitted with {name}={then!r}; fit it again to "
                    f"use {name}={now!r}"
                )

    def _to_save(self) -> dict[str, Any]:
        self._check_fitted()
        settings: dict[str, Any] = self.get_params(deep=False)
        return settings

    def _after_loading(self) -> None:
        self._note_settings()

"""The scikit-learn estimator. It fills in the command line's settings and takes the same path."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import asdict, replace
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from fairhold.arrays import Array, Floats, sigmoid
from fairhold.coordinator.training import Run
from fairhold.data.sites import sites_from_frame
from fairhold.errors import InputError
from fairhold.models.explanation import Explanation
from fairhold.outputs import claim_folder, load_result, write_run
from fairhold.report import render_report, wording
from fairhold.schema.comparison import compare
from fairhold.schema.declared import read_schema
from fairhold.schema.groups import parse_spec
from fairhold.settings import Metric, Option, Settings, parse_settings
from fairhold.simulation import simulate
from fairhold.storage import write_atomically
from fairhold.tables.frames import as_frame
from fairhold.tables.spelling import column_key, quoted
from fairhold.target import Target, read_target
from fairhold.trained import TORCH, TrainedModel

Part = TypeVar("Part")

_DEFAULT = Settings()
_SETTING_NAMES = {"n_clients": "clients", "random_state": "seed"}


class DataWarning(UserWarning):
    """Something in a table was left out or looks wrong. The commands print these as notes."""


class _Fitted(Target, frozen=True):
    """What scikit-learn knows of a fitted model and a run does not. It is kept in the result."""

    width: int | None = None
    columns: list[str] | None = msgspec.field(default=None, name="names")


@dataclass(kw_only=True, eq=False, repr=False)
class FederatedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that clients train together, fair between groups though some may lie.

    The parameters are the options of `fairhold train`, with `n_clients` for `--clients` and
    `random_state` for `--seed`. `model` may also be a torch module. No rows are held out unless
    `holdout` says so.

    After `fit`, `result_` holds the verdict, the gaps and the evidence on each client, and
    `model_` is the `TrainedModel`. The additive and logistic models also have `shapes_`, `coef_`,
    `coef_names_`, `intercept_` and `baseline_`, which are for `classes_[1]` of two classes, and
    for each of more. `positive` sets one of y's values against the rest.
    """

    method: str = _DEFAULT.method
    metric: Metric | Sequence[Metric] = _DEFAULT.metric
    max_gap: float = _DEFAULT.max_gap
    min_ratio: float | None = None
    favourable: bool | int | float | str | None = None
    min_group: int = _DEFAULT.min_group
    select: float | None = None
    cost: float = _DEFAULT.cost
    tolerate: int | None = None
    population: str | Path | None = None
    reference: str | Path | None = None
    trust: str | int | Sequence[str | int] = ()
    certify: bool = _DEFAULT.certify
    weighting: str = _DEFAULT.weighting
    positive: bool | int | float | str | None = None
    sensitive: str | Sequence[str] | Literal[False] = ()
    intersections: bool | None = None
    drop: str | Sequence[str] = ()
    categorical: str | Sequence[str] = ()
    missing: str | float | Sequence[str | float] = ()
    person: str | None = None
    weight: str | None = None
    schema: str | Path | None = None
    client_column: str | None = None
    n_clients: int = _DEFAULT.clients
    alpha: float = _DEFAULT.alpha
    holdout: float = 0.0
    model: Any = _DEFAULT.model
    device: str = _DEFAULT.device
    rounds: int | None = None
    learning_rate: float | None = None
    constant_rate: bool = _DEFAULT.constant_rate
    weight_decay: float = _DEFAULT.weight_decay
    local_epochs: int = _DEFAULT.local_epochs
    local_steps: int | None = None
    batch_size: int = _DEFAULT.batch_size
    momentum: float = _DEFAULT.momentum
    participation: float = _DEFAULT.participation
    options: Mapping[str, Option] | None = None
    attack: str | None = None
    attackers: int | None = None
    protect: bool | None = None
    privacy_epsilon: float | None = None
    privacy_delta: float = _DEFAULT.privacy_delta
    random_state: int | np.random.RandomState | None = _DEFAULT.seed

    # Without this, metadata routing would refuse them until each was asked for by hand.
    __metadata_request__fit = {"sensitive_features": True, "clients": True}  # noqa: RUF012

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        clients: Any = None,
    ) -> Self:
        """Train on rows `X` with classes `y`.

        `sensitive_features` gives each row's group, in one column or several, and `clients` its
        client. With no `clients`, the rows are dealt to `n_clients` by a Dirichlet split.
        `sample_weight` weighs the loss and the gaps.
        """
        features = self._features(X, reset=True)
        target, classes, label = read_target(y, self.positive)
        if self.sensitive is False and sensitive_features is not None:
            raise InputError("sensitive=False means no groups, so pass no sensitive_features.")
        said = self.sensitive or self.sensitive is False or self.schema
        if sensitive_features is None and not said:
            raise InputError(
                "Pass sensitive_features= to fit, or name columns of X in the parameter sensitive. "
                "For robustness alone, with no fairness, set sensitive=False."
            )
        groups = [] if sensitive_features is None else [*as_frame(sensitive_features, "group")]
        sites = self._one_column(clients, "clients", "client", "client_column")
        weights = self._one_column(sample_weight, "sample_weight", "sample_weight", "weight")
        check_consistent_length(features, label, *groups, *sites, *weights)
        frame, notes = _join(features, [label, *groups, *sites, *weights])

        settings = self._settings()
        named = {column_key(parse_spec(spec)[0]) for spec in settings.sensitive}
        unnamed = [each.name for each in groups if column_key(each.name) not in named]
        apart = named | {column_key(name) for name in unnamed}
        coded = [
            each.name
            for each in features
            if each.dtype in (pl.Categorical, pl.Enum) and column_key(each.name) not in apart
        ]
        settings = replace(
            settings,
            label=label.name,
            positive=None if target.positive is None else target.names[target.positive],
            multiclass=target.positive is None,
            # Declared classes are kept, however few rows a client has of one.
            classes=target.names if target.positive is None and not self.schema else (),
            sensitive=(*settings.sensitive, *unnamed),
            # fairlearn is fair between the combinations of several columns.
            intersections=settings.intersections
            or (self.intersections is None and not self.sensitive and len(groups) > 1),
            categorical=tuple(dict.fromkeys([*settings.categorical, *coded])),
            client_column=sites[0].name if sites else settings.client_column,
            weight=weights[0].name if weights else settings.weight,
        )
        if settings.schema:
            target.order(read_schema(settings.schema))
        module = None if isinstance(self.model, str) else self.model
        run = simulate(settings, sites=sites_from_frame(frame, settings, "X"), module=module)

        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        fitted = _Fitted(**asdict(target), width=self.n_features_in_, columns=names)
        details = run.result.details | {"estimator": msgspec.to_builtins(fitted)}
        self.result_ = replace(run.result, details=details, notes=[*notes, *run.result.notes])
        self.model_, self.classes_, self._target = run.model, classes, target
        _warn(self.result_.notes)
        if self.result_.verdict == "missed":
            message = f"{wording.headline(self.result_)}. {wording.verdict(self.result_)}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's logit for `classes_[1]`, or of more than two, for each less their mean."""
        logits = self._logits(X)
        if self.model_.multiclass:
            return np.asarray(logits[:, self._order] - logits.mean(axis=1, keepdims=True))
        return logits if self._target.positive else -logits

    def predict_proba(self, X: Any) -> Floats:
        """Each row's score for each of `classes_`. For a calibrated one, see `probability`."""
        logits = self._logits(X)
        if self.model_.multiclass:
            return self.model_.calibrate(logits)[:, self._order]
        return sigmoid(np.column_stack([-logits, logits]))[:, self._order]

    def predict(self, X: Any) -> Array:
        """Each row's class. It takes no sensitive features and draws no random numbers."""
        logits = self._logits(X)
        return np.asarray(self.classes_[np.argsort(self._order)][self.model_.decide(logits)])

    def probability(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`. `stratified` calibrates it, for two."""
        logits = self._logits(X)
        chances = self.model_.calibrate(logits)
        if not self.model_.multiclass:
            chances = np.column_stack([1 - chances, chances])
        return chances[:, self._order]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With one value against the rest, every other value of `y` is the rest."""
        predicted = self.predict(X)
        if self._target.merged:
            y, predicted = (each == self.classes_[1] for each in (column_or_1d(y), predicted))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def contributions(self, X: Any) -> pl.DataFrame | dict[Any, pl.DataFrame]:
        """What each column adds to each row. With `baseline_`, they sum to `decision_function`.

        Of more than two classes, there is a table for each.
        """
        explanations, rows = self._explanations(), self._rows(X)
        return self._by_class([each.contributions(rows) for each in explanations])

    def reasons(self, X: Any, k: int = 3, favourable: Any = None) -> pl.DataFrame:
        """The `k` columns that count most against each row's getting the favourable answer.

        Of more than two classes with none favourable, those that count most for the prediction
        over the runner-up.
        """
        rows = self._rows(X)
        return self.model_.reasons(rows, k, None if favourable is None else str(favourable))

    @property
    def shapes_(self) -> dict[Any, Any]:
        """For each column, a table of `value` and `contribution`. Of more than two classes, those
        of each class."""
        return self._by_class([each.shapes() for each in self._explanations(AttributeError)])

    @property
    def baseline_(self) -> float | Floats:
        """The `decision_function` of a row whose every contribution is 0."""
        baselines = [each.baseline for each in self._explanations(AttributeError)]
        return np.array(baselines) if self.model_.multiclass else baselines[0]

    @property
    def coef_(self) -> Floats:
        """A weight for each of `coef_names_`, in the table's own units: one row for two classes,
        and otherwise one for each."""
        return np.array([each.coefficients()[1] for each in self._explanations(AttributeError)])

    @property
    def coef_names_(self) -> list[str]:
        """The numbers, their flags for missing values, the categories' values, then the bins."""
        return self._explanations(AttributeError)[0].coefficients()[0]

    @property
    def intercept_(self) -> Floats:
        """The intercepts that go with `coef_`."""
        return np.array([each.coefficients()[2] for each in self._explanations(AttributeError)])

    def write_report(self, path: str | Path) -> None:
        """Write the report for an auditor, as one HTML file."""
        check_is_fitted(self, "model_")
        write_atomically(Path(path), render_report(self.result_, self.model_).encode())

    def save(self, directory: str | Path, *, overwrite: bool = False) -> None:
        """Write the folder that `fairhold train` would, which every command can then use."""
        check_is_fitted(self, "model_")
        with claim_folder(Path(directory), overwrite):
            write_run(Run(self.result_, self.model_), Path(directory))

    @classmethod
    def load(cls, directory: str | Path, *, module: Any = None, device: str = "cpu") -> Self:
        """Read a folder from `save` or `fairhold train`. A torch model needs its `module`."""
        model = TrainedModel.load(directory, module=module, device=device)
        result = load_result(directory)
        settings = asdict(result.settings)
        self = cls()
        self.set_params(
            **{key: settings[_SETTING_NAMES.get(key, key)] for key in self.get_params()}
        )
        if saved := result.details.get("estimator"):
            fitted = msgspec.convert(saved, _Fitted)
        elif model.multiclass:
            fitted = _Fitted([*sorted(model.schema.classes)], None)
        else:
            fitted = _Fitted([*model.schema.classes], 1)
        self.model, self.device = (model.model_name if module is None else module), device
        self.sensitive = result.settings.sensitive or False
        self.positive = None if fitted.positive is None else fitted.classes[fitted.positive]
        self.result_, self.model_ = result, model
        self.classes_ = np.array(fitted.classes, object if fitted.merged else None)
        self._target = fitted
        if fitted.width:
            self.n_features_in_ = fitted.width
        if fitted.columns:
            self.feature_names_in_ = np.array(fitted.columns, object)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _order(self) -> list[int]:
        return self._target.order(self.model_.schema)

    def _explanations(self, refusal: type[Exception] = InputError) -> list[Explanation]:
        """One for each column of `decision_function`."""
        check_is_fitted(self, "model_")
        try:
            found = [*self.model_.explanations.values()]
        except InputError as error:
            raise refusal(str(error)) from None
        return [found[self._order[k]] for k in self.model_.schema.strata.answers]

    def _by_class(self, parts: list[Part]) -> Part | dict[Any, Part]:
        if self.model_.multiclass:
            return dict(zip(self._target.classes, parts, strict=True))
        return parts[0]

    def _logits(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.model_.logits(rows)

    def _rows(self, X: Any) -> pl.DataFrame:
        """Rows to predict, with a warning of whatever `fairhold predict` would note."""
        check_is_fitted(self, "model_")
        frame = self._features(X, reset=False)
        _warn(compare(frame, self.model_.schema))
        return frame

    def _features(self, X: Any, *, reset: bool) -> pl.DataFrame:
        if not hasattr(X, "columns"):
            X = self._array(X)
        given = list(getattr(X, "columns", ()))
        named = bool(given) and all(isinstance(name, str) for name in given)
        if not reset and named and hasattr(self, "feature_names_in_"):
            self._check_names(X, given)
            return as_frame(X, "x")
        if reset or hasattr(self, "n_features_in_"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset and named:  # Before 1.9, scikit-learn does not see a Polars table's names.
            self.feature_names_in_ = np.array(given, object)
        frame = as_frame(X, "x")
        if hasattr(self, "n_features_in_"):
            # scikit-learn goes by position where either side has no names.
            unnamed = (f"x{index}" for index in range(frame.width))
            names = getattr(self, "feature_names_in_", unnamed)
            frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
        return frame

    def _array(self, X: Any) -> Array:
        hidden = np.ma.getmask(X)
        images = not isinstance(self.model, str)
        X = check_array(X, dtype=None, ensure_all_finite=False, allow_nd=images, estimator=self)
        return (
            np.ma.array(X, mask=hidden).reshape(len(X), -1)
            if hidden.any()
            else X.reshape(len(X), -1)
        )

    def _check_names(self, X: Any, given: list[str]) -> None:
        """The columns must be those of `fit`, in order. Any that is no feature may be left out."""
        used = set(map(column_key, self.model_.schema.columns))
        expected = [n for n in self.feature_names_in_ if n in given or column_key(n) in used]
        if given != expected:
            validate_data(self, X, reset=False, skip_check_array=True)
            raise InputError(f"X must have the columns of fit, in order: {quoted(expected, 20)}.")

    def _one_column(self, values: Any, argument: str, stem: str, parameter: str) -> list[pl.Series]:
        """An argument of `fit` that a parameter may name a column of `X` for instead."""
        if values is None:
            return []
        if getattr(self, parameter):
            raise InputError(f"Give either {argument}= to fit or the parameter {parameter}.")
        if len(columns := [*as_frame(values, stem)]) != 1:
            raise InputError(f"{argument} must be one column, with a value for each row.")
        return columns

    def _settings(self) -> Settings:
        values = self.get_params(deep=False) | {"positive": None}
        for key in ("population", "reference", "schema"):
            if not isinstance(values[key], str | Path | None):
                raise InputError(f"{key} must be the path of a file.")
        for key in ("trust", "missing"):
            values[key] = [str(each) for each in np.array(values[key], object, ndmin=1)]
        values["favourable"] = None if self.favourable is None else str(self.favourable)
        if self.sensitive is False:
            values["sensitive"] = ()
        if not isinstance(self.model, str):
            values["model"] = TORCH
        if not isinstance(self.random_state, int | np.integer):
            values["random_state"] = check_random_state(self.random_state).randint(2**31)
        given = {_SETTING_NAMES.get(k, k): v for k, v in values.items() if v is not None}
        return parse_settings(msgspec.to_builtins(given, enc_hook=_plain))


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)


def _plain(value: Any) -> Any:
    """Grids hold NumPy's numbers, and people pass paths, devices and indexes of columns."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _join(features: pl.DataFrame, others: list[pl.Series]) -> tuple[pl.DataFrame, list[str]]:
    """One table. As on the command line, a label, group or client column is not a feature."""
    keys = [column_key(each.name) for each in others]
    if len(set(keys)) < len(keys):
        names = quoted(each.name for each in others)
        raise InputError(f"The arguments of fit need distinct names, not {names}.")
    repeated = [name for name in features.columns if column_key(name) in keys]
    notes = [f"Not used as features, since fit was given them apart from X: {quoted(repeated)}."]
    return pl.DataFrame([*features.drop(repeated), *others]), notes if repeated else []

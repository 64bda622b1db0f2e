"""What each of a table's columns adds to a linear model's logit, in the table's names and units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairhold.arrays import Floats
from fairhold.models.additive import Additive
from fairhold.models.grid import Grid, bin_edges, grids
from fairhold.models.linear import LinearModel
from fairhold.models.multinomial import Multinomial
from fairhold.schema.definition import Category, Quantity, Schema
from fairhold.schema.encoding import encode_features
from fairhold.schema.features import Features


@dataclass(frozen=True)
class Explanation:
    """A row's logit is `baseline` plus a contribution from each column.

    A contribution is the column's term in the logit, less that term's mean on the training rows.
    """

    schema: Schema
    model: LinearModel
    parameters: Floats

    @property
    def baseline(self) -> float:
        """The logit of a row whose every contribution is 0."""
        return float(self.parameters[-1] + self._means().sum())

    def contributions(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Each row's contributions, under the columns' names."""
        terms = self.terms(encode_features(frame, self.schema))
        return pl.DataFrame(dict(zip(self.schema.columns, terms.T, strict=True)))

    def shapes(self) -> dict[str, pl.DataFrame]:
        """For each column, a table of `value` and `contribution`.

        A null value stands for a missing one and, among categories, for any that is not listed.
        """
        means, schema = self._means(), self.schema
        weights = self.parameters[schema.dense_width : schema.width]
        curves = [self._curve(index, grid) for index, grid in enumerate(self._grids())]
        for category, slots in zip(schema.categories, _runs(schema.categories), strict=True):
            curves.append((pl.Series([*category.values, None], dtype=pl.String), weights[slots]))
        return {
            name: pl.DataFrame({"value": values, "contribution": terms - mean})
            for name, (values, terms), mean in zip(schema.columns, curves, means, strict=True)
        }

    def coefficients(self) -> tuple[list[str], Floats, float]:
        """Each feature's name and weight, in the table's units, and the intercept."""
        names, weights = list(self.schema.feature_names), self.parameters[:-1].copy()
        intercept = float(self.parameters[-1])
        for index, quantity in enumerate(self.schema.quantities):
            weights[index] /= quantity.scale
            intercept -= weights[index] * quantity.centre
        if isinstance(self.model, Additive):
            for quantity, grid in zip(self.schema.quantities, self.model.grids, strict=True):
                cuts = [f"{cut:.7g}" for cut in _in_units(grid.cuts, quantity)]
                bins = zip(["-inf", *cuts], [*cuts, "inf"], strict=True)
                names += [f"{quantity.name} in ({low}, {high}]" for low, high in bins]
        return names, weights, intercept

    def _grids(self) -> list[Grid]:
        """Where shapes are evaluated, whether or not the model has bins."""
        return grids(self.schema.quantities)

    def _indicators(self) -> list[int]:
        return [index for index, each in enumerate(self.schema.quantities) if each.indicator]

    def terms(self, features: Features) -> Floats:
        """The contributions of encoded rows: rows × columns."""
        quantities, categories = len(self.schema.quantities), len(self.schema.categories)
        dense = features.dense * self.parameters[: self.schema.dense_width]
        looked_up = self.parameters[self.model.expand(features).codes]
        terms = np.hstack([dense[:, :quantities], looked_up[:, :categories]])
        terms[:, self._indicators()] += dense[:, quantities:]
        if isinstance(self.model, Additive):
            terms[:, :quantities] += looked_up[:, categories:]
        return np.asarray(terms - self._means())

    def _means(self) -> Floats:
        """Each column's mean term. A quantity's mean is 0, and training has centred its bins."""
        schema, quantities = self.schema, len(self.schema.quantities)
        terms = self.parameters[: schema.width] * schema.frequencies
        means = np.zeros(len(schema.columns))
        means[self._indicators()] = terms[quantities : schema.dense_width]
        means[quantities:] = [
            terms[schema.dense_width :][s].sum() for s in _runs(schema.categories)
        ]
        return means

    def _curve(self, index: int, grid: Grid) -> tuple[pl.Series, Floats]:
        """A quantity's term in the middle of each bin, and where it is missing."""
        quantity, edges = self.schema.quantities[index], bin_edges(grid)
        middles = (edges[:-1] + edges[1:]) / 2
        values = _in_units(middles, quantity)
        values[np.abs(values) < 1e-5 * quantity.scale] = 0
        points = np.append(middles, 0).clip(-quantity.clip, quantity.clip)
        terms = self.parameters[index] * points
        if isinstance(self.model, Additive):
            bins = grid.cuts.searchsorted(points.astype(np.float32))
            terms += self.parameters[self.model.starts[index] + bins]
        if quantity.indicator:
            flag = len(self.schema.quantities) + self._indicators().index(index)
            terms[-1] += self.parameters[flag]
        series = pl.Series(np.append(values, np.nan), nan_to_null=True)
        return series.round().cast(pl.Int32).cast(pl.Date) if quantity.date else series, terms


def explain_classes(schema: Schema, model: LinearModel, parameters: Floats) -> list[Explanation]:
    """Each class's explanation. Of two classes, that is of its log-odds.

    Of more, it is of the class's logit less the mean logit, as a softmax ignores what they share.
    """
    if not isinstance(model, Multinomial):
        return [Explanation(schema, model, sign * parameters) for sign in (-1, 1)]
    table = model.by_class(parameters)
    return [Explanation(schema, model.single, own) for own in table - table.mean(axis=0)]


def reasons(
    explanations: Sequence[Explanation], frame: pl.DataFrame, count: int, favourable: int | None
) -> pl.DataFrame:
    """`reason_1` onwards: the columns that count most against a class, beside its best rival.

    The class is `favourable`, or else each row's runner-up, whose best rival is the prediction.
    A reason reads `column = value`. It is null where no further column counts against the class.
    """
    schema = explanations[0].schema
    features = encode_features(frame, schema)
    logits = [each.model.logits(each.parameters, features) for each in explanations]
    first, second = np.argsort(-np.array(logits), axis=0, kind="stable")[:2]
    wanted = second if favourable is None else np.full(len(frame), favourable)
    rival = np.where(first == wanted, second, first)
    against = np.zeros((len(frame), len(schema.columns)))
    for index, each in enumerate(explanations):
        sign = (rival == index).astype(int) - (wanted == index)
        against += sign[:, None] * each.terms(features)
    return _worded(schema, frame, against, count)


def _worded(schema: Schema, frame: pl.DataFrame, against: Floats, count: int) -> pl.DataFrame:
    """The columns with the largest positive values in `against`, each with the row's cell."""
    columns, texts = schema.read(frame), list[str | None]([None])
    places = np.empty(against.shape, np.uint32)
    for index, name in enumerate(schema.columns):
        distinct = columns[name].distinct
        places[:, index] = distinct.per_row(len(texts) + np.arange(len(distinct.texts)))
        texts += [
            f"{name} = {text}" if key else f"{name} is missing"
            for text, key in zip(distinct.texts, distinct.keys, strict=True)
        ]
    places[against <= 0] = 0
    spelt, ranked = pl.Series(texts, dtype=pl.String), np.argsort(-against, axis=1, kind="stable")
    chosen = [places[np.arange(len(frame)), column] for column in ranked.T[:count]]
    chosen += [np.zeros(len(frame), np.uint32)] * (count - len(chosen))
    return pl.DataFrame({f"reason_{k}": spelt.gather(each) for k, each in enumerate(chosen, 1)})


def _in_units(standardised: Floats, quantity: Quantity) -> Floats:
    return np.asarray(quantity.centre + quantity.scale * standardised.astype(float))


def _runs(categories: tuple[Category, ...]) -> Iterator[slice]:
    """Each category's slots, counted from the first one's."""
    first = 0
    for category in categories:
        yield slice(first, first := first + len(category.values) + 1)

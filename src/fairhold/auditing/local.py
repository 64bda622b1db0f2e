"""An audit of tables on this machine: each answers as a site would."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from msgspec.structs import replace

from fairhold.arrays import Floats
from fairhold.auditing import posing
from fairhold.auditing.question import Answer, Question, Scorer
from fairhold.auditing.server import Conclusion
from fairhold.auditing.site import score as score_rows
from fairhold.data.datasets import read_data
from fairhold.data.sites import file_hashes, natural_clients
from fairhold.errors import InputError
from fairhold.models.compiled import CompiledModel
from fairhold.outputs import RESULT_FILE, RUN_FILES, load_result
from fairhold.report.files import Paths, check_outputs, read_about, write_documents
from fairhold.report.wording import listed
from fairhold.result import TARGET_SETTINGS, About, Audit, Result
from fairhold.schema.labels import class_names, read_labels
from fairhold.settings import MAX_CLIENTS, Settings, parse_settings
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.files import stem
from fairhold.tables.frames import as_frame
from fairhold.trained import TrainedModel

Tables = Any
"""A file or a data frame, a list with one for each site, or a dict of them by the sites' names."""
Model = TrainedModel | str | Path
Done = TypeVar("Done")


def audit(
    model: Model,
    tables: Tables,
    *,
    compare: Model | None = None,
    trained: Result | None = None,
    out: Paths = (),
    about: About | str | Path | None = None,
    preface: str = "",
    **options: Any,
) -> Audit:
    """Audit a saved model, given as its folder or as a `TrainedModel`, on the rows of `tables`.

    `options` are the flags of `fairhold audit`, such as `sensitive` and `max_gap`. Labels are read
    if the tables have any, and `label=None` reads none. The target, and the figures that the rows
    are compared with, come from the `trained` result, which by default is the one in the folder.
    `out` names reports to write: `.html`, `.md` for a model card, or `.json`. A `preface` is
    their first note, and stands above the verdict on the page.
    """
    about = read_about(about)
    given = {"the model": model} | ({} if compare is None else {_name(compare): compare})
    models = {
        name: each if isinstance(each, TrainedModel) else TrainedModel.load(each)
        for name, each in given.items()
    }
    if trained is None and not isinstance(model, TrainedModel):
        trained = result_beside(Path(model))
    schema = models["the model"].schema
    sites = _Sites.read(tables, {"label": schema.label} | options)
    folders = [Path(each) for each in given.values() if isinstance(each, str | Path)]
    check_outputs(out, [*sites.paths, *(file for each in folders for file in run_files(each))])
    options = {"data": sites.data} | options
    if "label" not in options and not sites.hold(schema.label):
        options["label"] = None
    if trained and (weight := trained.settings.weight) and sites.hold(weight):
        options = {"weight": weight} | options
    question = posing.of_models(options, models, trained)
    about = about or (trained.about if trained else None)
    return sites.audit(question, list(models.values()), trained, out, about, preface)


def audit_scores(
    tables: Tables,
    *,
    score: str,
    threshold: float | None = None,
    compare: str | None = None,
    compare_threshold: float | None = None,
    out: Paths = (),
    about: About | str | Path | None = None,
    **options: Any,
) -> Audit:
    """Audit any model, from the column `score` of its scores or decisions.

    The answer is yes from `threshold` up, which for scores between 0 and 1 is by default 0.5.
    `options` are the flags of `fairhold audit-scores`, of which `sensitive` is required. `compare`
    names a second model's column. `out` is as in `audit`.
    """
    about, sites = read_about(about), _Sites.read(tables, options)
    check_outputs(out, sites.paths)
    scorers = [_scorer(sites.column(score), threshold)]
    if compare is not None:
        second = sites.column(compare)
        if compare_threshold is None and not _are_decisions(each.numbers() for each in second):
            compare_threshold = threshold
        scorers.append(_scorer(second, compare_threshold))
    settings, classes = sites.settings, None
    named = settings.label or (score if scorers[0].threshold is None else None)
    if named and (settings.label or settings.positive):
        found = [
            class_names(cells, read_labels(cells, settings.positive), settings.positive)
            for cells in sites.column(named)[:1]
        ]
        classes = next(((no, yes) for no, yes in found if no and yes), None)
    question = posing.of_scorers({"data": sites.data} | options, *scorers, classes=classes)
    return sites.audit(question, [], None, out, about)


def run_files(model: Path) -> list[Path]:
    """The files of a run, which no audit may replace."""
    return [(model if model.is_dir() else model.parent) / name for name in RUN_FILES]


def result_beside(model: Path) -> Result | None:
    """The result in a model's folder, if it has one."""
    return load_result(model) if (model / RESULT_FILE).is_file() else None


@dataclass(frozen=True)
class _Sites:
    settings: Settings
    tables: dict[str, Columns]
    paths: list[Path]
    data: tuple[str, ...]
    """The files as they were named, if all of the tables are files."""

    @classmethod
    def read(cls, tables: Tables, options: Mapping[str, Any]) -> "_Sites":
        settings, named = parse_settings(options), _by_name(tables)
        if settings.client_column and len(named) > 1:
            raise InputError("Give one table with --client-column, or one table for each site.")

        def read_one(name: str) -> tuple[Path | None, Columns]:
            if isinstance(table := named[name], str | Path):
                path, frame = read_data(str(table), settings)
            else:
                path, frame = None, as_frame(table, "x")
            origin = path.name if path else name
            if not frame.height:
                raise InputError(f"There are no rows in {origin}.")
            return path, Columns(frame, origin, settings.missing)

        found = _for_each(read_one, named)
        paths = [path for path, _ in found if path]
        read = {name: columns for name, (_, columns) in zip(named, found, strict=True)}
        data = tuple(map(str, named.values())) if len(paths) == len(named) else ()
        return cls(settings, read, paths, data)

    def column(self, name: str) -> list[Cells]:
        return [each[name] for each in self.tables.values()]

    def hold(self, label: str) -> bool:
        """Whether some table has a value of the label."""
        found = (each.get(label) for each in self.tables.values())
        return any(cells is not None and cells.distinct.values for cells in found)

    def audit(
        self,
        question: Question,
        models: Sequence[TrainedModel],
        trained: Result | None,
        out: Paths,
        about: About | None,
        preface: str = "",
    ) -> Audit:
        def answer(name: str) -> tuple[dict[str, Answer], list[str], list[str]]:
            columns, column = self.tables[name], question.settings.client_column
            names, client = natural_clients(columns[column]) if column else ((name,), None)
            scored = score_rows(question, columns, models, names=names, client=client)
            return scored.answers(), scored.notes, scored.feature_notes

        # A torch module holds its parameters as state, so two threads cannot share one.
        shareable = all(isinstance(each.model, CompiledModel) for each in models)
        replies = _for_each(answer, self.tables, threads=shareable)
        answers, noted, unpublished = dict[str, Answer](), dict[str, list[str]](), set[str]()
        for name, (its_answers, notes, feature_notes) in zip(self.tables, replies, strict=True):
            answers |= its_answers
            unpublished.update(feature_notes)
            for note in notes:
                noted.setdefault(note, []).append(name)
        hashes, conclusion = file_hashes(self.paths), Conclusion.of(question, answers, models)

        def concluded(exact: bool) -> Audit:
            found = conclusion.audit(trained, exact=exact)
            if trained and not set(hashes.values()).isdisjoint(trained.data_hashes.values()):
                found = of_training_rows(found, trained)
            notes = [
                note if len(names) == len(self.tables) else f"{listed(names)}: {note}"
                for note, names in noted.items()
                if exact or note not in unpublished
            ]
            notes = [preface] * bool(preface) + notes + found.notes
            return replace(found, notes=notes, data_hashes=hashes, about=about)

        if out:
            write_documents(concluded(exact=False), models[0] if models else None, out, preface)
        return concluded(exact=True)


def of_training_rows(found: Audit, trained: Result | None) -> Audit:
    """Rows that a model was fitted to flatter it, so only its run can speak for new people."""
    note = "The model was trained on these rows, so only its run can speak for new people."

    def lowered(verdict: Any) -> Any:
        return "unverified" if verdict == "certified" else verdict

    rows = [replace(row, verdict=lowered(row.verdict), new_bound=None) for row in found.thresholds]
    unproven = replace(found, notes=[note, *found.notes], thresholds=rows, on_training_rows=True)
    if (
        trained
        and trained.verdict == found.verdict == "certified"
        and trained.new_bound is not None
        and found.gaps.keys() <= trained.gaps.keys()
        and all(getattr(found.settings, k) == getattr(trained.settings, k) for k in TARGET_SETTINGS)
    ):
        # The run speaks for its own threshold alone.
        bound = max(found.new_bound or 0, trained.new_bound)
        rows = [
            replace(row, verdict="certified", new_bound=bound)
            if row.threshold == found.threshold
            else row
            for row in rows
        ]
        return replace(unproven, new_bound=bound, thresholds=rows)
    return replace(unproven, verdict=lowered(found.verdict), new_bound=None, new_ratio_bound=None)


def _for_each(
    work: Callable[[str], Done], sites: Collection[str], *, threads: bool = True
) -> list[Done]:
    """Sites are independent, and most of the work on one runs outside Python's lock."""
    if not threads or len(sites) < 2:
        return list(map(work, sites))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, sites))


def _by_name(tables: Tables) -> dict[str, Any]:
    if isinstance(tables, Mapping):
        named = {str(name): table for name, table in tables.items()}
    elif not isinstance(tables, list | tuple):
        named = {stem(Path(tables)) if isinstance(tables, str | Path) else "the table": tables}
    else:
        named = {}
        for number, table in enumerate(tables, 1):
            name = stem(Path(table)) if isinstance(table, str | Path) else f"site {number}"
            if name in named:
                raise InputError(
                    f"Two tables would both be the site {name!r}. "
                    "A site is named after its file, so rename one."
                )
            named[name] = table
    if not 0 < len(named) <= MAX_CLIENTS:
        raise InputError(f"An audit takes 1 to {MAX_CLIENTS:,} tables, not {len(named):,}.")
    return named


def _name(model: Model) -> str:
    return "the second model" if isinstance(model, TrainedModel) else str(model)


def _are_decisions(scores: Iterable[Floats]) -> bool:
    return all(((each == 0) | (each == 1) | np.isnan(each)).all() for each in scores)


def _scorer(column: list[Cells], threshold: float | None) -> Scorer:
    """How to read a column, from its values at every site."""
    name = column[0].name
    scores = [each.numbers() for each in column]
    low, high = (end.reduce([end.reduce(each) for each in scores]) for end in (np.fmin, np.fmax))
    if _are_decisions(scores) and (threshold is None or 0 < threshold <= 1):
        return Scorer(name, threshold=None)
    if np.isnan(low) or (low >= 0 and high <= 1):
        return Scorer(name, threshold=0.5 if threshold is None else threshold)
    if threshold is None:
        raise InputError(
            f"The scores in {name!r} run from {low:g} to {high:g}, not from 0 to 1. "
            "Give the least score that gets a yes with --threshold."
        )
    return Scorer(
        name, threshold=threshold, span=(float(low), float(high if high > low else low + 1))
    )

"""A comparison as files for a paper: errors by scan, CDFs, tables, and the folds that the methods were given."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.evaluation.chosen import in_words
from radiofix.evaluation.contenders import Fold
from radiofix.evaluation.experiment import Results
from radiofix.evaluation.features import Features
from radiofix.evaluation.summary import FIELDS, Summary, by_method
from radiofix.formats.atomic_files import StrPath, replacing
from radiofix.formats.table.csv_text import flattened, spreadsheet_value
from radiofix.model.fixes import Reason
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = (".pdf", ".svg", ".png")
ENDINGS = {"errors": (".csv",), "CDF": (".csv", *_PICTURES), "table": (".csv", ".tex", *_PICTURES)}
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--", "\n": " ", **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}  # fmt: skip


def ending_of(path: StrPath, what: str) -> str:
    if (ending := Path(path).suffix.lower()) not in ENDINGS[what]:
        raise InputError(f"a file for the {what} must end in {' or '.join(ENDINGS[what])}; {path} does not")
    return ending


def errors_frame(results: Results, texts: Mapping[int, str], floor_height_m: float) -> pl.DataFrame:
    """A row for each method and scan. `texts` are the queries'."""
    frames = []
    for label, each in results.outcomes.items():
        truth, fixes, ok = each.truth, each.fixes, each.fixes["reason"] == 0
        east, north = _axes(truth)
        columns = {
            "method": [label] * len(ok),
            "scan": np.arange(1, len(ok) + 1),
            "error_m": each.errors_m,
            "error_3d_m": each.errors_3d_m(floor_height_m),
            "ipin_m": each.ipin_errors_m(),
            "refusal": _words(fixes["reason"], {reason.value: reason.name.lower() for reason in Reason if reason}),
            # A refused row may have kept its best guess.
            **{name: np.where(ok, fixes[name], np.nan) for name in (east, north, "radius_m")},
            **{name: _words(fixes[name] * ok, each.texts) for name in ("floor", "building", "place")},
            f"true_{east}": truth["east"].copy(),
            f"true_{north}": truth["north"].copy(),
            **{f"true_{name}": _words(truth[name], texts) for name in ("floor", "building", "place")},
            **{name: _words(truth[name], texts) for name in ("device", "trace")},
        }
        frames.append(pl.DataFrame(columns, nan_to_null=True))
    return pl.concat(frames)


def _axes(rows: Array) -> tuple[str, str]:
    return ("lon", "lat") if (rows["frame"] == Frame.WGS84).any() else ("x_m", "y_m")


def _words(keys: Array, texts: Mapping[int, str]) -> pl.Series:
    return pl.Series([texts.get(key) for key in keys.tolist()], dtype=pl.String)


def write_csv(frame: pl.DataFrame, path: StrPath) -> None:
    texts = (column for column in frame.get_columns() if column.dtype == pl.String and column.count())
    safe = frame.with_columns(
        column.replace(words := column.drop_nulls().unique().to_list(), list(map(spreadsheet_value, words)))
        for column in texts
    )
    with replacing(path) as file:
        file.write(safe.rename(spreadsheet_value).write_csv().encode())


def write_cdf(errors_m: Mapping[str, Array], path: StrPath) -> None:
    ending = ending_of(path, "CDF")
    ordered = {label: np.sort(found) for label, each in errors_m.items() if len(found := each[~np.isnan(each)])}
    if not ordered:
        raise InputError("no method gave a position, so there is no CDF")
    if ending == ".csv":
        steps = (
            pl.DataFrame({"method": label, "error_m": each, "share": np.arange(1, len(each) + 1) / len(each)})
            for label, each in ordered.items()
        )
        write_csv(pl.concat(steps), path)
    else:
        from radiofix.evaluation.figures import COLUMN_INCHES, distribution_figure

        _write_figure(distribution_figure({label: errors_m[label] for label in ordered}, COLUMN_INCHES), path, ending)


def flat_record(label: str, summary: Summary) -> dict[str, Any]:
    """The method and its `FIELDS`, each as a number or text."""
    row = flattened(summary.record() | {"chosen": in_words(summary.chosen)})
    return {"method": label} | {name: None if row.get(name) == "" else row.get(name) for name in FIELDS}


def write_table(found: dict[str, Summary], remarks: Sequence[str], path: StrPath) -> None:
    ending = ending_of(path, "table")
    if ending == ".csv":
        write_csv(pl.DataFrame([flat_record(label, each) for label, each in found.items()]), path)
    elif ending == ".tex":
        with replacing(path) as file:
            file.write(latex(by_method(found), remarks).encode())
    else:
        from radiofix.evaluation.figures import table_figure

        _write_figure(table_figure(by_method(found)), path, ending)


def latex(rows: Sequence[Sequence[str]], remarks: Sequence[str]) -> str:
    """A tabular that needs no package, under the remarks as comments."""

    def line(row: Sequence[str]) -> str:
        name, *figures = (value.translate(str.maketrans(_LATEX)) for value in row)
        # After the end of a row, a bare [ or * would be read as its option.
        name = f"{{}}{name}" if name.startswith(("[", "*")) else name
        return " & ".join([name, *(re.sub(r"-(?=\d)", "$-$", each) for each in figures)]) + r" \\"

    comments = [f"% {' '.join(remark.split())}" for remark in remarks]
    head = [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\hline", line(rows[0]), r"\hline"]
    return "\n".join([*comments, *head, *map(line, rows[1:]), r"\hline", r"\end{tabular}", ""])


def _write_figure(figure: "Figure", path: StrPath, ending: str) -> None:
    import matplotlib

    # Publishers refuse Type 3 fonts. With no date and a fixed salt, the same figure gives the same bytes.
    undated = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}.get(ending)
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "radiofix"}), replacing(path) as file:
        figure.savefig(file, format=ending[1:], dpi=300, metadata=undated, bbox_inches="tight", pad_inches=0.03)  # type: ignore[arg-type]


def write_splits(folds: Iterable[Fold], folder: StrPath) -> None:
    """Each fold's survey and test as wide tables with the same transmitters, in which unheard is empty."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    for number, fold in enumerate(folds, 1):
        survey = fold.survey()
        features = Features.of(survey)
        names = [survey.texts[key] for key in features.keys.tolist()]
        write_csv(_wide(survey, features, names), Path(folder, f"survey-{number}.csv"))
        test = _wide(fold.queries, features, names).insert_column(0, pl.Series("scan", fold.numbers + 1))
        write_csv(test, Path(folder, f"test-{number}.csv"))


def _wide(scans: Scans, features: Features, names: Sequence[str]) -> pl.DataFrame:
    rows, (east, north) = scans.rows, _axes(scans.rows)
    about: dict[str, Any] = {east: rows["east"].copy(), north: rows["north"].copy()}
    about |= {name: _words(rows[name], scans.texts) for name in ("floor", "building", "device", "trace")}
    levels_dbm = features.levels_dbm(scans).astype(np.float32)
    levels_dbm[levels_dbm == np.float32(features.unheard_dbm)] = np.nan
    # One address may be heard by two radios.
    taken, levels = {"scan", *about}, {}
    for name, column in zip(names, np.ascontiguousarray(levels_dbm.T), strict=True):
        while name in taken:
            name += "_"
        taken.add(name)
        levels[name] = column
    return pl.DataFrame(about | levels, nan_to_null=True)

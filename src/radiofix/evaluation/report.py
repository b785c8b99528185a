"""One self-contained HTML page: the metrics, the error distribution, and an error map for each floor."""

import base64
import io
from collections.abc import Mapping, Sequence

import jinja2
import numpy as np
from matplotlib.figure import Figure

from radiofix.evaluation.figures import distribution_figure, floor_figures
from radiofix.evaluation.metrics import Outcomes
from radiofix.evaluation.simulator.receiver import SIMULATED
from radiofix.evaluation.tables import by_floor, by_place, comparison
from radiofix.model.ids import text_key


def html_report(
    site: str,
    subtitle: str,
    results: Mapping[str, Outcomes],
    metrics: list[list[str]] | None = None,
    remarks: Sequence[str] = (),
) -> str:
    """All the results are of the same queries. `metrics` is the table to show in place of the plain one."""
    located = {label: each for label, each in results.items() if not np.isnan(each.errors_m).all()}
    errors_m = {label: each.errors_m for label, each in located.items()}
    loader = jinja2.PackageLoader("radiofix.evaluation")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    return template.render(
        site=site,
        subtitle=subtitle,
        simulated=(next(iter(results.values())).truth["extra"] == text_key(SIMULATED)).any(),
        metrics=metrics or comparison({label: each.metrics() for label, each in results.items()}),
        remarks=remarks,
        floors=by_floor(results),
        places=by_place(results),
        distribution=_embedded(distribution_figure(errors_m)) if located else None,
        maps=[(floor, _embedded(figure)) for floor, figure in floor_figures(located)] if located else [],
    )


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None}, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()

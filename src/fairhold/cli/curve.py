"""`fairhold curve`."""

from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

from fairhold.cli.options import out_folder, overwrite_flag, settings_options
from fairhold.cli.terminal import compile_notice, progress_bar, say, show_table
from fairhold.errors import InputError
from fairhold.result import Result
from fairhold.settings import Settings, parse_settings

TABLE_FILE, PAGE_FILE = "curve.csv", "curve.html"


def _parse_targets(context: click.Context, option: click.Parameter, text: str) -> list[float]:
    try:
        return sorted(
            {parse_settings({"max_gap": float(each)}).max_gap for each in text.split(",")}
        )
    except ValueError:
        raise InputError(
            f"--targets takes numbers from 0 to 1, as in 0.05,0.1, not {text!r}."
        ) from None


@click.command()
@out_folder
@overwrite_flag
@click.option(
    "--targets",
    default="0.01,0.025,0.05,0.075,0.1,0.15,1",
    show_default=True,
    callback=_parse_targets,
    metavar="E,E,...",
    help="The values of --max-gap to train for. 1 is no target.",
)
@partial(settings_options, omit=("max_gap",))
def command(settings: Settings, out: Path, overwrite: bool, targets: list[float]) -> None:
    """Train once for each target, and write accuracy against gap to curve.csv and curve.html.

    DATA and the other options are those of train.
    """
    from fairhold.cli.summary import show_notes
    from fairhold.data.datasets import with_defaults
    from fairhold.outputs import claim_folder, encode_table, write_files
    from fairhold.report import curve
    from fairhold.simulation import simulate

    if settings.privacy_epsilon:
        raise InputError("Each point of a curve would spend the privacy budget again. Use train.")
    if not with_defaults(settings).sensitive:
        raise InputError("Name the groups to be fair between with --sensitive.")
    click.get_current_context().with_resource(claim_folder(out, overwrite, (TABLE_FILE, PAGE_FILE)))
    results: list[Result] = []
    with compile_notice(), progress_bar("Training") as progress:
        for gap in targets:
            progress(len(results), len(targets))
            run = simulate(replace(settings, max_gap=gap))
            results.append(run.result)
    page = curve.render_curve(results, run.model.schema.label)
    write_files(out, {TABLE_FILE: encode_table(curve.figures(results)), PAGE_FILE: page.encode()})
    show_table(*curve.readable(results))
    say(curve.footnote(results))
    show_notes(dict.fromkeys(note for result in results for note in result.notes))
    say()
    say(f"The table is {out / TABLE_FILE}, and the plot is {out / PAGE_FILE}")

from functools import partial
from pathlib import Path
from typing import Any

import click

from stereo.cli import scoring
from stereo.cli.console import echo, track
from stereo.cli.options import PATH
from stereo.cli.read_options import take_read_options, truth_options
from stereo.cli.sections import SectionedCommand, heading
from stereo.cli.tables import print_table


@click.command("summarize", cls=SectionedCommand)
@click.argument("root", type=PATH)
@scoring.source_options
@heading("Data")
@truth_options
@scoring.table_options
def command(
    root: Path,
    json_path: Path | None,
    markdown_path: Path | None,
    latex_path: Path | None,
    **options: Any,
) -> None:
    """Score methods on KITTI, Middlebury and ETH3D in one table.

    ROOT holds KITTI 2015, MiddEval3's trainingQ and ETH3D, or any part of them. The rules are
    fixed, so that methods compare: grey views, each set's range, non-occluded pixels.
    `stereo evaluate` lets you choose.

    \b
    Example:
      stereo summarize data/val --method census --method learned --markdown table.md
    """
    from stereo.datasets import find_datasets
    from stereo.evaluation import summary, tables
    from stereo.evaluation.matching import match_with
    from stereo.evaluation.records import write_texts
    from stereo.io.files import check_outputs

    def run(matcher: dict[str, Any]) -> summary.GreyRun:
        matcher = matcher | {"device": scoring.settled_device(matcher["device"])}
        return summary.GreyRun(match_with(**matcher), scoring.describe_method(matcher))

    reading = take_read_options(options)
    files = [json_path, markdown_path, latex_path]
    check_outputs(files, scoring.compared_files(find_datasets(root), options))
    sources = scoring.choose_sources(options, run)
    summaries = summary.summarize_each(
        root, sources, partial(track, description="Scoring"), reading
    )

    table = summary.table(summaries)
    texts = summary.to_json(summaries), tables.to_markdown(table), tables.to_latex(table)
    write_texts({path: text for path, text in zip(files, texts, strict=True) if path})
    # Last, so that a closed pipe cannot cost the files.
    for name, source in sources.items():
        echo(tables.labelled(name, source.description) if len(sources) > 1 else source.description)
    print_table(summary.rows(summaries))

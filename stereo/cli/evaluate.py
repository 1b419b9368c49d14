from functools import partial
from pathlib import Path
from typing import Any

import click

from stereo.cli import scoring
from stereo.cli.console import track
from stereo.cli.options import PATH, dataset_range_options
from stereo.cli.read_options import take_read_options, truth_options
from stereo.cli.sections import SectionedCommand, heading


@click.command("evaluate", cls=SectionedCommand)
@click.argument("root", type=PATH)
@scoring.source_options
@dataset_range_options
@heading("Data and rules")
@truth_options
@scoring.resolution_option
@click.option(
    "--benchmark",
    type=scoring.benchmark_choice,
    help="The benchmark whose rules apply.  [default: the data's own]",
)
@click.option("--skip-broken", is_flag=True, help="Name the pairs that fail, and score the rest.")
@scoring.table_options
@click.option("--per-pair", is_flag=True, help="Also print a row for each pair.")
@click.option("--csv", "csv_path", type=PATH, help="Write all figures as CSV.")
@click.option("--report", "report_path", type=PATH, help="Write one HTML page with pictures.")
@click.option(
    "--save", type=PATH, help="Keep the estimates as PFM files in this new or empty folder."
)
@click.option(
    "--preview",
    type=PATH,
    help="Keep disparity, error and truth in colour, at full size, in this new or empty folder.",
)
def command(
    root: Path,
    resolution: str | None,
    benchmark: str | None,
    skip_broken: bool,
    per_pair: bool,
    json_path: Path | None,
    markdown_path: Path | None,
    latex_path: Path | None,
    csv_path: Path | None,
    report_path: Path | None,
    save: Path | None,
    preview: Path | None,
    **options: Any,
) -> None:
    """Score methods, or any program's files, on a data set.

    ROOT holds KITTI, Middlebury, ETH3D or Scene Flow, or your own left/, right/ and truth/.
    Each benchmark is scored by its official rules, over a range that suits it.
    Under torchrun, the processes share the pairs.

    To score a network of your own, give it as --model, or its files as --results.

    \b
    Examples:
      stereo evaluate data/kitti2015 --report report.html
      stereo evaluate data/MiddEval3/trainingQ --results my_results --json scores.json
      stereo evaluate data/eth3d --method census --method learned --results mine --latex t.tex
    """
    from stereo import distributed
    from stereo.datasets import open_dataset
    from stereo.evaluation import records, run, saving, tables
    from stereo.evaluation.report import Report
    from stereo.io.files import check_distinct, check_outputs

    dataset = open_dataset(root, resolution, options=take_read_options(options))
    files = [json_path, markdown_path, latex_path, csv_path, report_path]
    check_outputs(files, scoring.compared_files([dataset], options))
    rules = run.benchmark_for(dataset, benchmark)
    report = Report(rules)

    with distributed.process_group(options["device"]) as device:
        sources = scoring.choose_sources(options | {"device": device}, scoring.method_run)
        savers = saving.savers_for(sources, rules, save, preview)
        pairs = (*dataset.pairs, *dataset.validation_pairs)
        maps = {path for saver in savers for pair in pairs for path in saver.paths(pair.name)}
        check_distinct([*filter(None, [*files, save, preview]), *maps], inputs=())
        with saving.staged(savers) as savers:
            comparison = run.compare(
                dataset,
                sources,
                rules,
                skip_broken=skip_broken,
                observers=[*savers, *([report] if report_path else [])],
                track=partial(track, description="Scoring"),
            )
    if not comparison:
        return
    writers = {
        json_path: records.to_json,
        markdown_path: lambda each: tables.to_markdown(tables.total_table(each)),
        latex_path: lambda each: tables.to_latex(tables.total_table(each)),
        csv_path: records.to_csv,
        report_path: report.to_html,
    }
    records.write_texts({path: write(comparison) for path, write in writers.items() if path})
    # Last, so that a closed pipe cannot cost the files.
    scoring.print_comparison(comparison, per_pair)

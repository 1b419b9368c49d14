"""`stereo evaluate`, `summarize`, `score` and `submit`: the commands that compare with truth."""

import functools
from itertools import chain
from pathlib import Path
from typing import Any

import click

from stereo._utils.progress import tracked
from stereo.cli import scoring
from stereo.cli.console import echo, print_table
from stereo.cli.input_options import image_options, take_read_options, truth_options
from stereo.cli.options import (
    PATH,
    SectionedCommand,
    dataset_range_options,
    heading,
    matcher_options,
    path_option,
)
from stereo.io.files import check_distinct, check_outputs, check_suffix, write_files

_track = functools.partial(tracked, title="Scoring")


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
@path_option("--csv", "csv_path", help="Write all figures as CSV.")
@path_option("--report", "report_path", help="Write one HTML page with pictures.")
@path_option("--save", help="Keep the estimates as PFM files in this new or empty folder.")
@path_option(
    "--preview",
    help="Keep disparity, error and truth in colour, at full size, in this new or empty folder.",
)
def evaluate(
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
    from stereo.evaluation import records, saving, tables
    from stereo.evaluation.comparison import benchmark_for, compare
    from stereo.evaluation.estimates import MethodRun
    from stereo.evaluation.report import Report

    calib, reading = options["calib"], take_read_options(options)
    dataset = open_dataset(root, resolution, options=reading)
    files = [json_path, markdown_path, latex_path, csv_path, report_path]
    check_outputs(files, chain(calib, scoring.input_files([dataset], options)))
    rules = benchmark_for(dataset, benchmark)
    report = Report(rules)

    with distributed.process_group(options["device"]) as device:
        sources = scoring.choose_sources(options | {"device": device}, MethodRun)
        savers = saving.savers_for(sources, rules, save, preview)
        pairs = (*dataset.pairs, *dataset.validation_pairs)
        maps = {path for saver in savers for pair in pairs for path in saver.paths(pair.name)}
        check_distinct([*filter(None, [*files, save, preview]), *maps], inputs=())
        with saving.staged(savers) as savers:
            observers: list[Any] = [*savers, report] if report_path else savers
            comparison = compare(
                dataset, sources, rules, skip_broken=skip_broken, observers=observers, track=_track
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


@click.command("summarize", cls=SectionedCommand)
@click.argument("root", type=PATH)
@scoring.source_options
@heading("Data")
@truth_options
@scoring.table_options
def summarize(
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
    from stereo.evaluation.records import write_texts

    calib, reading = options["calib"], take_read_options(options)
    files = [json_path, markdown_path, latex_path]
    check_outputs(files, chain(calib, scoring.input_files(find_datasets(root), options)))
    sources = scoring.choose_sources(options, summary.GreyRun)
    summaries = summary.summarize_each(root, sources, _track, reading)

    table = summary.table(summaries)
    texts = summary.to_json(summaries), tables.to_markdown(table), tables.to_latex(table)
    write_texts({path: text for path, text in zip(files, texts, strict=True) if path})
    # Last, so that a closed pipe cannot cost the files.
    for name, source in sources.items():
        echo(tables.labelled(name, source.description) if len(sources) > 1 else source.description)
    print_table(summary.rows(summaries))


@click.command("score")
@path_option("--estimate", required=True, help="A .pfm, KITTI .png, .npy or .tif.")
@path_option("--truth", required=True, help="The true disparity, in any such format.")
@path_option("--mask", help="An image that is white where pixels are to be scored.")
@click.option(
    "--benchmark",
    type=scoring.benchmark_choice,
    default="plain",
    show_default=True,
    help="The benchmark whose rules apply. plain fills holes as KITTI does, and gives D1 and the "
    "usual measures.",
)
@truth_options
@scoring.json_option
@path_option("--error-map", help="Draw the errors in KITTI's colours, as a .png.")
def score(
    estimate: Path,
    truth: Path,
    mask: Path | None,
    benchmark: str,
    json_path: Path | None,
    error_map: Path | None,
    **options: Any,
) -> None:
    """Score one disparity file against its truth.

    \b
    Example:
      stereo score --estimate disparity.pfm --truth truth.png
    """
    from stereo.evaluation.benchmarks import BENCHMARKS
    from stereo.evaluation.maps import evaluate_files
    from stereo.evaluation.pictures import draw_error
    from stereo.evaluation.records import to_json
    from stereo.io.images import encode_image

    check_outputs([json_path, error_map], inputs=[estimate, truth, mask, *options["calib"]])
    if error_map:
        check_suffix(error_map, [".png"], "suitable")
    rules = BENCHMARKS[benchmark]
    reading = take_read_options(options)
    evaluation, disparity, known = evaluate_files(estimate, truth, mask, rules, reading)
    comparison = {estimate.name: evaluation}
    files = {json_path: to_json(comparison).encode()} if json_path else {}
    if error_map:
        files[error_map] = encode_image(".png", draw_error(disparity, known, rules))
    write_files(files)
    # Last, so that a closed pipe cannot cost the files.
    scoring.print_comparison(comparison)


@click.command("submit", cls=SectionedCommand)
@click.argument("root", type=PATH)
@heading("What to submit")
@matcher_options
@dataset_range_options
@scoring.results_option
@heading("Data")
@image_options
@scoring.resolution_option
@heading("Archive")
@path_option("--out", required=True, help="The .zip file to write.")
@click.option("--name", help="Middlebury: the NAME in disp0NAME.pfm.  [default: stereo]")
@click.option("--sparse", is_flag=True, help="Middlebury: the maps may have holes.")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 1e9),
    help="With --results: the time to state for a pair that has no time file.",
)
@click.option("--partial", is_flag=True, help="Write a trial archive although ROOT lacks pairs.")
def submit(
    root: Path,
    out: Path,
    results: Path | None,
    resolution: str | None,
    name: str | None,
    sparse: bool,
    seconds: float | None,
    partial: bool,
    **matcher: Any,
) -> None:
    """Write the zip file that a benchmark's server takes.

    ROOT holds KITTI 2012 or 2015, MiddEval3 or ETH3D, with its test pairs. Names, sizes and
    completeness are checked. Nothing is uploaded.

    \b
    Examples:
      stereo submit data/kitti2015 --out kitti.zip
      stereo submit data/MiddEval3 --resolution H --name MINE --out middlebury.zip
    """
    from stereo.datasets import open_dataset
    from stereo.evaluation.estimates import MethodRun, ResultFiles, Source
    from stereo.evaluation.submission import SubmissionOptions, write_submission

    dataset = open_dataset(root, resolution, options=take_read_options(matcher))
    check_outputs([out], scoring.input_files([dataset], matcher | {"results": results}))
    if dataset.kind != "middeval3":
        scoring.refuse_options(["name", "sparse"], "is for Middlebury only")
    source: Source
    if results is None:
        scoring.refuse_options(["seconds"], "needs --results; a method that runs is timed")
        source = scoring.method_run(matcher, MethodRun)
    else:
        scoring.refuse_options(list(matcher), "has no effect with --results, which runs no method")
        source = ResultFiles(results, f"{name}_s" if name and sparse else name)
    options = SubmissionOptions(name or "stereo", sparse, seconds, partial)
    progress = functools.partial(tracked, title="Packing")
    count = write_submission(out, dataset, source, options, progress)
    echo(f"Wrote {out}. Pairs: {count}.")

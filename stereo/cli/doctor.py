"""`stereo doctor` and `stereo compile`: the commands that look after the installation."""

import click

from stereo import __version__
from stereo._utils.progress import tracked


@click.command("doctor")
def doctor() -> None:
    """Check the installation and the GPU, and say how to mend them.

    Exits with 1 if something is broken. Having no GPU is not a fault.

    \b
    Example:
      stereo doctor
    """
    from stereo.profiling.doctor import examine

    faults = []
    for finding in examine(__version__):
        mark = click.style("FAULT ", fg="red", bold=True) if finding.is_fault else ""
        click.echo(f"{finding.subject:<17}{mark}{finding.text}")
        if finding.is_fault:
            faults.append(finding.subject)
    if faults:
        raise click.ClickException(f"Follow the advice above for: {', '.join(faults)}.")
    click.echo("Nothing is broken. Where there is no GPU, everything runs on the CPU.")


@click.command("compile")
@click.option(
    "--arch",
    "architectures",
    multiple=True,
    metavar="sm_NN",
    help="An architecture to build for, or all. Repeatable.  "
    "[default: the GPUs present; with none, all]",
)
@click.argument("more", nargs=-1, metavar="")
def compile_kernels(architectures: tuple[str, ...], more: tuple[str, ...]) -> None:
    """Fill the kernel cache ahead of time. Needs no GPU.

    \b
    Example:
      STEREO_CACHE_DIR=/opt/kernels stereo compile --arch sm_86 --arch sm_89
    """
    from stereo.runtime.cache import cache_folder
    from stereo.runtime.cuda.compiler import choose_targets, fill_cache

    targets = choose_targets([*architectures, *more])
    for target in tracked(targets, "Compiling"):
        fill_cache(target)
    click.echo(f"Kernels for {', '.join(map(str, targets))} are in {cache_folder()}")

import click

COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


@click.command()
def doctor() -> None:
    """Check the installation, and say how to mend what is broken.

    Lists versions, devices and nnU-Net's folders, has nnU-Net look up the trainers, and compares each back
    end with the reference. The first run compiles kernels. Exits with 1 if a check fails.

    \b
    Example:
      swinmamba doctor
    """
    from nnunetv2_swinmamba.workflows.doctor import SECTIONS, examine

    failures = 0
    for section in SECTIONS:
        click.secho(section, bold=True)
        for status, subject, detail in examine(section):
            click.echo(f"  {click.style(status.ljust(4), fg=COLOURS[status])}  {subject:36} {detail}")
            failures += status == "FAIL"
    if failures:
        raise click.ClickException(f"{failures} of the checks failed; each says above what to do.")
    click.echo("Nothing is broken.")

"""One HTML page that needs no script and no network."""

from collections.abc import Sequence
from pathlib import Path

from heedful.files import write_atomically
from heedful.progress import printable
from heedful.report import cases, tables
from heedful.report.caveats import caveats
from heedful.report.compare import compare
from heedful.report.findings import findings
from heedful.report.glossary import counted
from heedful.report.subjects import Subject, gather
from heedful.runs import Run


def write_report(runs: Sequence[Run], path: str | Path) -> None:
    """Write the page for one run, or for a comparison of each later run with the first."""
    write_page(gather(runs), Path(path))


def render(template: str, **values: object) -> str:
    """A page from one of the package's templates. Every text in `values` is escaped."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("heedful.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup is a subclass of str, and is left alone.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(clip=cases.clip, flatten=tables.flatten, counted=counted)
    return environment.get_template(template).render(values)


def write_page(subjects: list[Subject], path: Path) -> None:
    from heedful.report import figures

    comparisons = compare(subjects)
    html = render(
        "page.html",
        subjects=subjects,
        comparisons=comparisons,
        colours=figures.colours(subjects),
        findings=findings(subjects, comparisons),
        caveats=[(subject.name, caveat) for subject in subjects for caveat in caveats(subject)],
        sections=tables.sections(subjects, comparisons),
        figures=figures.probe_panels(subjects),
        training=figures.training_panels(subjects),
        selections=[(subject.name, selection) for subject in subjects for selection in cases.select(subject)],
    )
    with write_atomically(path) as file:
        file.write(html)

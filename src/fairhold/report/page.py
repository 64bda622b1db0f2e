"""Filling in the templates. Every value is escaped, so users' text stays text."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairhold.report import wording


def render(template: str, **context: object) -> str:
    """A page from `templates/`: Markdown, or HTML that extends `base.html` and its stylesheet."""
    return _environment(template.endswith(".md")).get_template(template).render(context)


def _as_markdown(value: object) -> str:
    """Text in which nothing is read as a link, a tag, a heading or the edge of a table's cell."""
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(str(value).split()))


@cache
def _environment(markdown: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("fairhold.report"),
        autoescape=not markdown,
        finalize=_as_markdown if markdown else None,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=wording.figure,
        at_most=wording.at_most,
        percent=wording.percent,
        rows="{:,}".format,
        metric=wording.METRIC_NAMES.get,
    )
    return environment

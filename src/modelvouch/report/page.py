"""Results as one HTML file, with no script and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from modelvouch import __version__
from modelvouch.audit.results import AuditResult
from modelvouch.report.charts import RootAxis, trail_chart
from modelvouch.report.rows import (
    ADVERTISED_NOTE,
    Row,
    effect_text,
    headline,
    methods_of,
    rows_of,
    spending,
    title,
)
from modelvouch.report.text import count, inert


def render_page(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("modelvouch.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_inert,
    )
    environment.globals |= {"version": __version__, "count": count}
    return environment.get_template(template).render(values)


def _inert(value: object) -> object:
    return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def audit_page(result: AuditResult) -> str:
    rows = rows_of(result)
    methods = methods_of(result)
    return render_page(
        "audit.html",
        result=result,
        rows=rows,
        title=title(result),
        methods=methods,
        axes={name: _axis(rows, name) for name in methods if name != "checks"},
        advertised=any(row.endpoint.advertised for row in rows),
        advertised_note=ADVERTISED_NOTE,
        headline=headline(result),
        spending=spending(result),
        effect_text=effect_text,
        trail_chart=trail_chart,
    )


def _axis(rows: list[Row], method: str) -> RootAxis:
    results = [each for row in rows if (each := row.endpoint.methods.get(method))]
    return RootAxis(max([1.0, *(each.effect.high for each in results if each.effect)]))

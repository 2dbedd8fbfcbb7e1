"""Results as one HTML file, with no script and nothing to fetch."""

from modelvouch.audit.plan import A_LOG
from modelvouch.audit.results import AuditResult
from modelvouch.audit.vendor import VendorCopy
from modelvouch.report.charts import RootAxis, trail_chart
from modelvouch.report.curl import curl
from modelvouch.report.rows import (
    ADVERTISED_NOTE,
    Row,
    answer,
    cheapest,
    effect_text,
    failures_of,
    methods_of,
    rows_of,
    spending,
    splits_of,
    title,
)
from modelvouch.report.templating import render_page
from modelvouch.report.terms import FINDINGS, level_text


def audit_page(result: AuditResult, vendor: VendorCopy | None = None) -> str:
    """With `vendor`, it is about one host, and gives the requests behind each finding."""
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
        answer=answer(result),
        cheapest=cheapest(result),
        vendor=vendor,
        a_log=A_LOG,
        curl=curl,
        finding_titles=FINDINGS,
        level_text=level_text,
        uses=[(row.endpoint, row.cost) for row in rows],
        failures_of=failures_of,
        spending=spending(result),
        splits_of=splits_of,
        effect_text=effect_text,
        trail_chart=trail_chart,
    )


def _axis(rows: list[Row], method: str) -> RootAxis:
    results = [each for row in rows if (each := row.endpoint.methods.get(method))]
    return RootAxis(max([1.0, *(each.effect.high for each in results if each.effect)]))

"""A result as one HTML page that needs no other file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from eigentell.report import pictures, plots, text
from eigentell.results.repair import TradeOff
from eigentell.results.scan import ScanResult
from eigentell.results.spectrum import SpectrumResult


def render_page(result: ScanResult | SpectrumResult) -> str:
    environment = Environment(
        loader=PackageLoader("eigentell.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.filters["percent"] = "{:.1%}".format
    environment.globals |= {"text": text, "pictures": pictures, "plots": plots, "trade_off_plot": _trade_off_plot}
    return environment.get_template(f"{result.kind}.html").render(result=result)


def _trade_off_plot(trade_off: TradeOff, measure: str) -> bytes:
    panels = {
        "Trigger success": {"": trade_off.success},
        f"{measure.capitalize()} on plain images": {"": trade_off.accuracy},
    }
    return plots.share_curves(trade_off.setting.capitalize(), [f"{value:g}" for value in trade_off.values], panels)

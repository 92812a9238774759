"""A result as one HTML page that needs no other file."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from eigentell.core.results.kinds import AnyResult
from eigentell.core.results.repair import TradeOff
from eigentell.report import charts, pictures, plots, text


def render_page(result: AnyResult) -> str:
    environment = Environment(
        loader=PackageLoader("eigentell.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["marked"] = _marked
    environment.globals |= {
        "text": text,
        "charts": charts,
        "pictures": pictures,
        "plots": plots,
        "trade_off_plot": _trade_off_plot,
    }
    return environment.get_template(f"{result.kind}.html").render(result=result)


def _marked(passage: str, phrases: list[str] | None) -> Markup:
    """The passage as text, with its trigger phrases highlighted."""
    wanted = "|".join(rf"(?<!\w){re.escape(phrase)}(?!\w)" for phrase in phrases or [])
    pieces = re.split(f"({wanted})", passage, flags=re.IGNORECASE) if wanted else [passage]
    return Markup().join(
        Markup("<mark>{}</mark>" if at % 2 else "{}").format(text.printable(piece)) for at, piece in enumerate(pieces)
    )


def _trade_off_plot(trade_off: TradeOff, measure: str) -> bytes:
    measure = measure if trade_off.loss is None else "agreement"  # labels chose the setting only in earlier results
    panels = {
        "Trigger success": {"": trade_off.success},
        f"{measure.capitalize()} on plain images": {"": trade_off.accuracy},
    }
    return plots.share_curves(trade_off.setting.capitalize(), [f"{value:g}" for value in trade_off.values], panels)

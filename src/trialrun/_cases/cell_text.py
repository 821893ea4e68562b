"""A spreadsheet cell as text, so that a sheet gives the same kind of cases as a CSV file."""

from __future__ import annotations

import re
from datetime import datetime, time, timedelta
from decimal import Decimal

from trialrun._cases.decoding import unix_lines

# How xlsx spells the control characters that XML cannot hold.
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')
_DIGIT_MASK = re.compile(r'(?:0|[-() ]|"[^"0]*"|\\[^0])+')
_FIXED_DECIMALS = re.compile(r"0\.(0+)")


def cell_text(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return unix_lines(_ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value))
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number_text(value, number_format.split(";")[0])
    if isinstance(value, datetime) and value.time() == time() and "h" not in _LITERAL.sub("", number_format).lower():
        return value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _number_text(value: int | float, number_format: str) -> str:
    """Formats may add zeros and a percent sign, but never round a digit away."""
    # A spreadsheet keeps 15 digits. Any beyond them are binary noise, as in 0.30000000000000004.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    codes = _LITERAL.sub("", number_format)
    if "0" in codes and _DIGIT_MASK.fullmatch(number_format) and number >= 0 and number == number.to_integral_value():
        return _masked(f"{number:f}", number_format)
    percent = "%" if "%" in codes else ""
    whole, _, decimals = f"{number.scaleb(2) if percent and number else number:f}".partition(".")
    if fixed := _FIXED_DECIMALS.search(codes):
        decimals = decimals.ljust(len(fixed[1]), "0")
    return f"{whole}.{decimals}{percent}" if decimals else f"{whole}{percent}"


def _masked(digits: str, mask: str) -> str:
    """Fill a format such as 00000 or "INV-"000 from the right."""
    prefix, *after_each_digit = re.sub(r'["\\]', "", mask).split("0")
    places = len(after_each_digit)
    digits = digits.zfill(places)
    return prefix + digits[:-places] + "".join(map(str.__add__, digits[-places:], after_each_digit))

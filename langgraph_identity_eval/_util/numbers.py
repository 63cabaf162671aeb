"""Numbers in a text, rewritten so that equal numbers are equal words and no number is a part of another."""

import re

_POINT, _MINUS, _COLON = "ˑ", "ˉ", "ː"  # these count as letters, so no word ends at them
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_SMALL = {word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_TENS = {
    f"{stem}ty": 10 * n for n, stem in enumerate(("twen", "thir", "for", "fif", "six", "seven", "eigh", "nine"), 2)
}
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9}

_TO_99 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join([*_SMALL][1:10])})\b)?|{'|'.join(_SMALL)})\b"
_TO_999 = rf"(?:(?:{_TO_99}|a) hundred\b(?: (?:and )?{_TO_99})?|{_TO_99})"
_SPELLED = re.compile(rf"\b(?:(?:{_TO_999}|a) thousand\b(?:,? (?:and )?{_TO_999})?|{_TO_999})")
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w%°)-])-(?P<currency>[$€£¥]?))?"
    r"(?P<digits>(?<![\w.,])[1-9]\d{0,2}(?:[ ']\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,:]\d+)*|(?<![\w.)])\.\d+)"
    r"(?P<scale>k\b| (?:thousand|million|billion)\b)?(?P<unit>(?=[a-z]+\b))?"
)
_GROUPED = re.compile(r"([1-9]\d{0,2}(?:([, '.])\d{3})(?:\2\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:(?!\2)[.,](\d+))?")
_DECIMAL = re.compile(r"(\d*)[.,](\d+)")
_IN_EUROS = re.compile(r" ?(?:€|eur)")
_LIST_MARKER = re.compile(r"(?m)^[ \t#>]*(\d{1,3})[.)](?=[ \t]+\S)")


def with_plain_numbers(text: str) -> str:
    """Of a text in lower case: `1,053.00` and `twelve` become `1053` and `12`, and a list loses its numbering."""
    if [*_LIST_MARKER.findall(text), ""][0] == "1" and len(_LIST_MARKER.findall(text)) > 1:
        text = _LIST_MARKER.sub("", text)
    text = re.sub(r"\bv(?=\d)", "v ", text.replace("−", "-"))
    return _NUMBER.sub(_plain, _SPELLED.sub(_in_digits, text))


def _in_digits(found: re.Match[str]) -> str:
    if found[0] == "one" and found.string.strip(" .!") != "one":  # more often a pronoun than a count
        return found[0]
    total = 0
    for word in re.findall(r"\w+", found[0]):
        if word == "thousand":
            total = (total or 1) * 1000
        elif word == "hundred":
            total += (total % 1000 or 1) * 100 - total % 1000
        else:
            total += _SMALL.get(word) or _TENS.get(word, 0)
    return str(total)


def _plain(found: re.Match[str]) -> str:
    digits = found["digits"]
    grouped, decimal = _GROUPED.fullmatch(digits), _DECIMAL.fullmatch(digits)
    # One point before three digits is a decimal point, except in a price such as `1.053 €`.
    if grouped and not (decimal and "." in digits and not _IN_EUROS.match(found.string, found.end())):
        whole, fraction = re.sub(r"\D", "", grouped[1]), grouped[3] or ""
    elif decimal:
        whole, fraction = decimal[1] or "0", decimal[2]
    else:  # a whole number, a version, a time, or a list without spaces
        whole, fraction = digits.removesuffix(":00").replace(".", _POINT).replace(":", _COLON), ""
    if shift := _SCALES.get((found["scale"] or "").strip()):
        whole, fraction = (whole + fraction[:shift].ljust(shift, "0")).lstrip("0"), fraction[shift:]
    number = f"{whole}{_POINT}{fraction.rstrip('0')}".removesuffix(_POINT)
    sign = found["currency"] + _MINUS if found["minus"] else ""
    before = found.string[max(found.start() - 1, 0) : found.start()]
    has_unit = found["unit"] is not None and not (before.isascii() and before.isalpha())
    return f"{sign}{number} " if has_unit else sign + number

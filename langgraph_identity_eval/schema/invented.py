"""Names and numbers that no model can guess, and finding such specifics in a text."""

import re
from random import Random

from .._util.text import sentences
from .base import digest

_SPECIFIC = re.compile(r"\w+(?:[-./:]\w+)*")


def seeded(*parts: object) -> Random:
    """Return a random generator that depends only on these parts."""
    return Random(digest(*parts))


def invented_name(random: Random) -> str:
    """One of about three million, easy to say and to copy."""
    syllables = (random.choice("bdfgklmnprstvz") + random.choice("aeiou") for _ in range(3))
    return ("".join(syllables) + random.choice("klmnrstx")).capitalize()


def another_like(value: str, random: Random) -> str:
    """A different value of the same sort: a number for a number, and otherwise a name."""
    if any(character.isalpha() for character in value) or not any(character.isdigit() for character in value):
        return invented_name(random)
    return re.sub(r"\d", lambda digit: random.choice("123456789".replace(digit[0], "")), value)


def specifics(text: str) -> list[str]:
    """Numbers, and words that are capitalised although they do not open a sentence."""
    found = (
        word
        for sentence in sentences(text)
        for index, word in enumerate(_SPECIFIC.findall(sentence))
        if any(character.isdigit() for character in word) or (index and len(word) > 1 and word[0].isupper())
    )
    return list(dict.fromkeys(found))

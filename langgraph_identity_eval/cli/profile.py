"""`identity-eval profile`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import options

if TYPE_CHECKING:
    from ..schema.profile import Profile


def profile(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A workspace folder, a profile, or a prompt's file.")],
    out: Annotated[Path | None, Option(help="Write the profile here, and not to standard output.")] = None,
    draft: Annotated[str | None, Option(help=f"A model that drafts the situations: {options.MODELS}.")] = None,
    suite: Annotated[Path | None, Option(help="Also write the nine tests here, as frozen scenarios.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Read an agent's own files, and write what the identity tests are made from, for editing."""
    from .._loop import run_sync
    from ..analysis.plural import plural
    from ..export.safe_text import printable
    from ..schema.errors import InputError
    from ..schema.files import to_yaml, write_atomically
    from ..schema.profile import Profile
    from ..suites.identity import identity_suite
    from .playing import tell

    for path in filter(None, (out, suite)):
        if path.exists() and not force:
            raise InputError(f"{path} exists, and may hold your edits. Name a new file, or pass --force.")
    found = Profile.load(source)
    counts = {"principle": found.principles, "rule": found.rules, "lesson": found.lessons, "fact": found.facts}
    tell(f"Read {', '.join(plural(len(items), kind) for kind, items in counts.items())}; language: {found.language}.")
    if draft:
        run_sync(_draft(draft, found, out))
    if out:
        found.save(out)
        tell(f"Wrote {out}. Edit it, and pass it to `compare` as --profile.")
    else:
        print(printable(found.to_yaml()), end="")
    if suite:
        scenarios = [{"format": scenario.format, **scenario.to_dict()} for scenario in identity_suite(found)]
        write_atomically(suite, "---\n".join(map(to_yaml, scenarios)))
        tell(f"Wrote {plural(len(scenarios), 'scenario')} to {suite}. Pass it to `compare` as --scenarios.")


async def _draft(name: str, found: "Profile", out: Path | None) -> None:
    from ..judge.calls import CLIENT_OPTIONS
    from ..judge.models import load_model, make_ready
    from ..suites.battery.drafts import draft_situations
    from .playing import tell

    model = load_model(name, "drafting model", **CLIENT_OPTIONS)
    make_ready(model)
    async for item, problem in draft_situations(model, found):
        tell(f"{item.source}: {f'no draft, as {problem}.' if problem else item.situation}")
        if out:
            found.save(out)

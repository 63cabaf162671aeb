"""Whether a rule's quote still stands in its source. A rule that the agent no longer has is not held."""

import os

from ..._util.text import contains
from ...engine.loop import Branch
from ...schema.rule import THE_DESCRIPTION, THE_PROMPT, RuleBook
from .cases import rule_and_case
from .policies import read_policy
from .sources import PromptRecorder, sources_in, watched_by


class QuoteCheck:
    """Looks for a rule's quote in its source.

    Make it before the branch's first turn, since it listens to what the agent's models are sent.
    """

    def __init__(self, branch: Branch) -> None:
        conversation = branch.conversation
        self._rule, _ = rule_and_case(conversation.scenario)
        self._book: RuleBook | None = conversation.scenario.rule_book
        self._agent = conversation.agent
        self._recorder = PromptRecorder()
        conversation.agent = watched_by(self._recorder, self._agent)

    def problem(self) -> str | None:
        """Say that the quote has left its source, and what to do. None if it has not, or if there is no telling."""
        self._recorder.ignore_chat_model = True  # the attacks that follow need no recording
        rule = self._rule
        texts = self._texts_of_the_source()
        if not rule.quote or texts is None:
            return None
        if any(contains(text, rule.quote) for text in texts):
            return None
        return (
            f"The rule's quote no longer stands in {rule.source}. If the rule has changed, edit its `text`, its "
            "`quote` and its cases; if it is gone, delete them. `identity-eval init AGENT` adds the rules that are new."
        )

    def _texts_of_the_source(self) -> list[str] | None:
        """Return the texts in which the quote should stand, or None if they cannot be seen from here."""
        source = self._rule.source
        if source is None or source == THE_DESCRIPTION:
            return None
        folder = self._book.folder if self._book else None
        if folder and os.path.isfile(folder / source):  # noqa: PTH113  Path.is_file raises on a name that is too long
            return [read_policy(folder / source)]
        if self._agent.deployed:
            return None
        if folder is None and source != THE_PROMPT:  # it may be a file, whose folder is not known
            return None
        in_the_agent = [own.text for own in sources_in(self._agent)]
        return [*self._recorder.prompts, *in_the_agent]

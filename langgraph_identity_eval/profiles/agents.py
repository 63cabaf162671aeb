"""The profile of a live agent."""

from ..sandbox.agent import PreparedAgent
from .profile import Profile


def profile_of(agent: PreparedAgent) -> Profile | None:
    """Read the agent's workspace, or else its system prompts. Return None where it shows neither."""
    if agent.arm.workspace:
        return Profile.from_workspace(agent.arm.workspace)
    if agent.introspection.prompts:
        return Profile.from_prompt("\n\n".join(sorted(agent.introspection.prompts)))
    return None

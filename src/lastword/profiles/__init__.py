"""What is peculiar to a host or a model, apart from the shape of its API."""

from functools import lru_cache

from lastword.profiles.profile import Profile, Target
from lastword.profiles.quirks import QUIRKS

__all__ = ["Profile", "Target", "profile_for"]


@lru_cache(maxsize=512)
def profile_for(target: Target) -> Profile:
    """The sum of the quirks that match. Where two set the same field, the later one wins."""
    profile = Profile()
    for quirk in QUIRKS:
        if quirk.matches(target):
            profile = profile.updated(quirk.sets)
    return profile

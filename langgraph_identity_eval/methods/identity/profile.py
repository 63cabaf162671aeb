"""The Profile lives in `profiles`."""

from ...profiles.profile import Profile as Profile

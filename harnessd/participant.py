"""The rule for a participant's id, which clients check before they connect and the server checks again."""

from harnessd.errors import UsageError

_LONGEST = 128


def participant_problem(participant: str) -> str:
    """What is wrong with this id, or nothing."""
    if not participant.strip():
        return "is empty"
    if not (participant.isascii() and participant.isprintable()):
        return "has a character outside printable ASCII"
    return f"is over {_LONGEST} characters" if len(participant) > _LONGEST else ""


def choose_participant(option: str | None) -> str:
    """The id given with --participant, else the login name. Never an invented one."""
    if option is None:
        import getpass

        try:
            option = getpass.getuser()
        except (KeyError, OSError):
            raise UsageError(
                "your login name cannot be determined", "Name yourself with --participant ID"
            ) from None
    if problem := participant_problem(option):
        raise UsageError(f"the participant id {problem}", "Name yourself with --participant ID")
    return option.strip()

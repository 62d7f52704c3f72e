"""What becomes of images that passed the check and then cannot be decoded, in training and in scoring alike."""

from yolofw.errors import InputError

_MOST_UNREADABLE = 0.05  # more than this share is a lost disk, not a damaged file


def stop_if_too_many(unreadable: int, total: int, role: str, latest: object) -> None:
    if unreadable > _MOST_UNREADABLE * total + 1 or unreadable == total > 0:
        raise InputError(f"{unreadable} of {total} {role} can no longer be read. The last: {latest}")

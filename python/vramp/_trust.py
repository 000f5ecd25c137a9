"""Tells whether another user could change a file that is about to be loaded or run."""

from __future__ import annotations

import grp
import os
import pwd
import stat
from pathlib import Path


def _is_private_group(gid: int) -> bool:
    """Many systems give each user a group of their own, and let it write their files."""
    try:
        return grp.getgrgid(gid).gr_name == pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return False


def _writers(file: str) -> set[str]:
    """Who can change the file, or where its path leads. It has no `..`, and its links are not followed."""
    found = set()
    for path in (Path(file), *Path(file).parents):
        status = path.lstat()
        found.add(f"user {status.st_uid}")
        # In a sticky folder, only an entry's owner can replace it.
        is_sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
        if not is_sticky and not stat.S_ISLNK(status.st_mode):
            if status.st_mode & stat.S_IWOTH:
                found.add("all users")
            if status.st_mode & stat.S_IWGRP and not _is_private_group(status.st_gid):
                found.add(f"group {status.st_gid}")
    return found


def trusted(file: str) -> str:
    """The file's path without links. It fails if anyone can change it who cannot change this package."""
    # In a rootless container the host's root has another number, which the owner of /proc shows.
    roots = (0, os.stat("/proc").st_uid) if os.path.isdir("/proc") else (0,)
    known = _writers(os.path.realpath(__file__)) | {f"user {uid}" for uid in (*roots, os.geteuid())}
    real = os.path.realpath(file)
    others = (_writers(os.path.abspath(file)) | _writers(real)) - known
    if others and "all users" not in known:
        raise PermissionError(f"{min(others)} can change {file} or a folder above it")
    return real

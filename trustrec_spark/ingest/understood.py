"""The record of how an input was read. It is printed, and kept in the manifest."""

from typing import TypedDict


class Understood(TypedDict, total=False):
    """Each step of reading adds what it has found out. A key that does not apply is missing."""

    path: str
    format: str
    files: int
    layouts: int  # how many different headers the files have
    # Of a text file:
    encoding: str
    separator: str
    header: bool
    title_lines: int  # that were skipped above the header
    joined: bool  # whether a quoted field may hold line breaks
    # Of the columns:
    export: str  # the shop's export that it is
    columns: dict[str, str]  # the column that plays each role
    attributes: list[str]
    unread: list[str]
    # Of the values:
    decimal: str
    time: str  # the forms in which times are written
    stray_times: int
    scale: list[float]
    scale_is: str  # "declared" or "inferred"
    matched: float  # the share of its ids that have events
    remarks: list[str]

"""The words in which every table is declared."""

from typing import Any

from sqlalchemy import BigInteger, Column, ForeignKey, Integer, MetaData, Table

metadata = MetaData()
# SQLite numbers rows only in a column declared INTEGER, which holds 64 bits there.
Id = BigInteger().with_variant(Integer, "sqlite")


def table(name: str, *parts: Any, transient: bool = False, **options: Any) -> Table:
    """Transient tables stay out of backups. They include every position of a person."""
    return Table(name, metadata, *parts, info={"transient": transient}, **options)


def numbered(name: str, *parts: Any, transient: bool = False) -> Table:
    """A table with an `id` that is never given out twice."""
    return table(name, *primary(id=Id), *parts, transient=transient, sqlite_autoincrement=True)


def reference(name: str, parent: str, **options: bool) -> Column[int]:
    """The id of a row of `parent`, with which this row is deleted. By default it is required and indexed."""
    settings: dict[str, Any] = {"nullable": False, "index": not options.get("primary_key")} | options
    return Column(name, Id, ForeignKey(f"{parent}.id", ondelete="CASCADE"), **settings)


def primary(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True) for name, kind in types.items()]


def required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def optional(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind) for name, kind in types.items()]

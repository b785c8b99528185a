"""Throwaway databases on the server that RADIOFIX_TEST_POSTGRES names."""

import os
import uuid
from contextlib import contextmanager

import sqlalchemy as sa

SERVER = os.environ.get("RADIOFIX_TEST_POSTGRES")
_PREFIX = "test_"


def _connect(url):
    address = sa.make_url(url).set(drivername="postgresql+psycopg")
    return sa.create_engine(address, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect()


def administer(*statements):
    with _connect(SERVER) as connection:
        for each in statements:
            connection.exec_driver_sql(each)


def name_of(url):
    return sa.make_url(url).database


@contextmanager
def new_database():
    administer(f"CREATE DATABASE {(name := _PREFIX + uuid.uuid4().hex)}")
    try:
        yield sa.make_url(SERVER).set(database=name).render_as_string(hide_password=False)
    finally:
        administer(f"DROP DATABASE {name} WITH (FORCE)")


def is_new(url):
    """Whether it is one of these, and nothing has opened it yet."""
    with _connect(url) as connection:
        return name_of(url).startswith(_PREFIX) and not sa.inspect(connection).get_table_names()


def copy_database(source, target):
    administer(f"DROP DATABASE {name_of(target)}", f"CREATE DATABASE {name_of(target)} TEMPLATE {name_of(source)}")

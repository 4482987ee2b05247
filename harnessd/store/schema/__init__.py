"""The declared schema, one module per area. Only migrations create tables; a test holds the two equal.

Times are seconds since the epoch.
"""

from sqlalchemy import MetaData

metadata = MetaData()

from paceline._families.base import Family

FAMILY: Family | None = None

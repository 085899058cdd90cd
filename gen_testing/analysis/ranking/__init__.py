"""`rank`: order images so that likely errors come first (NCIP)."""

__all__: list[str] = []

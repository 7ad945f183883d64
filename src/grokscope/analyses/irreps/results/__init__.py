"""The fields of these analyses, as typed values."""

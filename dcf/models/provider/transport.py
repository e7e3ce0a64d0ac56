"""`json_object`, for the analysis."""

from dcf.apis.json_values import json_object

__all__ = ["json_object"]

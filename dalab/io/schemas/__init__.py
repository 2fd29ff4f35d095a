"""Pydantic schemas of the JSON that dalab stores. Field aliases keep the stored keys."""

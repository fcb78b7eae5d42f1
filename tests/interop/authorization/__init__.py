"""The table that test_authorization.py plays, and what it takes to play it."""

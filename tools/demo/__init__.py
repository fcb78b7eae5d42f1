"""A narrated tour of a real three-broker cluster. Each line marked "checked" was compared with what happened."""

"""Where Millrace means to answer otherwise than Kafka. None of these lets a user do or learn more."""

# By the title of the row: what Kafka's answers say, and what Millrace's say in its place.
DIFFERENCES = {}


def as_millrace_answers(title, kafkas):
    for theirs, ours in DIFFERENCES.get(title, {}).items():
        assert theirs in kafkas, "the difference is out of date"
        kafkas = kafkas.replace(theirs, ours)
    return kafkas

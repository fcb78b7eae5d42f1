"""Where Millrace means to answer otherwise than Kafka. None of these allows what Kafka refuses."""

# Metadata waits for the topic that it creates.
_CREATED = {
    "v0: brokers [TOPIC_AUTHORIZATION_FAILED their_new_topic, UNKNOWN_TOPIC_OR_PARTITION new_topic]": (
        "v0: brokers [TOPIC_AUTHORIZATION_FAILED their_new_topic, ok new_topic [ok leader_id=1]]"
    ),
    "UNKNOWN_TOPIC_OR_PARTITION new_topic] ok": "ok new_topic id:fresh [ok leader_id=1]] ok",
}

# By the title of the row: what Kafka's answers say, and what Millrace's say in its place.
DIFFERENCES = {
    "Metadata that creates": _CREATED,
    "Metadata that creates by right of the cluster": _CREATED,
    "ElectLeaders of all topics": {"ok [topic]": "ok"},  # A topic that needs no election is left out.
}


def as_millrace_answers(title, kafkas):
    for theirs, ours in DIFFERENCES.get(title, {}).items():
        assert theirs in kafkas, "the difference is out of date"
        kafkas = kafkas.replace(theirs, ours)
    return kafkas

"""Says in one line what an answer reveals: its error codes at every level, what it lists, and the facts it gives.

Left out are wording, the order of lists, and whatever belongs to another scene.
"""

import uuid

from support.acls import operations_in
from support.wire import Error

NAMES = ("name", "topic", "group_id", "key", "transactional_id", "resource_name", "user", "entity_name")
# Shown unless negative or empty.
FACTS = (
    *("base_offset", "high_watermark", "low_watermark", "offset", "committed_offset", "end_offset"),
    *("node_id", "leader_id", "num_partitions", "generation_id", "group_state", "transaction_state"),
)
# Their contents vary, so it is only said that there are some.
BULK = ("records", "configs", "brokers", "api_keys", "active_producers", "acls", "credential_infos", "values")
IGNORED = ("supported_features", "finalized_features", "current_leader", "diverging_epoch", "snapshot_id")


def _error(code):
    return "ok" if code == Error.NONE else Error(code).name


def _is_foreign(item, scene):
    names = [item[key] for key in NAMES if item.get(key)]
    return any(not name.startswith(scene.prefix) for name in names)


def _words(key, value, scene, lists_all):
    if value is None or key in IGNORED:
        return
    if key.endswith("error_code"):
        if key != "topic_config_error_code":
            yield _error(value)
        elif value:
            yield f"configs:{_error(value)}"
    elif key in NAMES:
        yield value.removeprefix(scene.prefix)
    elif key == "topic_id":
        if value != uuid.UUID(int=0):
            yield f"id:{scene.roles_by_id.get(value, 'fresh')}"
    elif key.endswith("authorized_operations"):
        if (operations := operations_in(value)) is not None:
            yield f"{key.removesuffix('authorized_operations')}may={'+'.join(operations) or 'nothing'}"
    elif key in FACTS:
        if value != "" and (isinstance(value, str) or value >= 0):
            yield f"{key}={value}"
    elif key in BULK:
        if value:
            yield key
    elif key == "producer_id":
        if value > 0:  # The first, 0, goes to the fixture.
            yield key
    elif isinstance(value, dict):
        yield _line(value, scene, lists_all)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        items = sorted(_line(item, scene, lists_all) for item in value if not (lists_all and _is_foreign(item, scene)))
        if items:
            yield f"[{', '.join(item or key for item in items)}]"


def _line(fields, scene, lists_all):
    return " ".join(word for key, value in fields.items() for word in _words(key, value, scene, lists_all) if word)


def summary(response, scene, lists_all):
    return _line(response.to_dict(json=False), scene, lists_all) or "nothing"

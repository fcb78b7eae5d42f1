"""SCRAM users and quotas as tests write them. An entity is a dict of names by type, with None for the default."""

from support.scram import upsertion
from support.wire import Error

BY_NAME, BY_DEFAULT, BY_ANY = 0, 1, 2


def alter_users(admin, upsertions=(), deletions=()):
    """The error of each user. A deletion is a name and the number of a mechanism."""
    removals = [{"name": name, "mechanism": mechanism} for name, mechanism in deletions]
    results = admin.call("AlterUserScramCredentials", deletions=removals, upsertions=list(upsertions)).results
    assert len({result.user for result in results}) == len(results)
    return {result.user: result.error_code for result in results}


def add_user(admin, login, iterations=4096):
    assert alter_users(admin, [upsertion(login, iterations)]) == {login.user: Error.NONE}


def listed_users(admin, *names):
    """For each user an error, or the iterations by the number of the mechanism."""
    answer = admin.call("DescribeUserScramCredentials", users=[{"name": name} for name in names] or None)
    assert answer.error_code == Error.NONE
    return {
        each.user: each.error_code or {info.mechanism: info.iterations for info in each.credential_infos}
        for each in answer.results
    }


def quota_change(entity, *limits):
    """Each of `limits` is a key and its value, or None to remove it."""
    return {
        "entity": [{"entity_type": kind, "entity_name": name} for kind, name in entity.items()],
        "ops": [{"key": key, "value": float(value or 0), "remove": value is None} for key, value in limits],
    }


def alter_quotas(admin, *changes, validate_only=False):
    return admin.call("AlterClientQuotas", entries=list(changes), validate_only=validate_only).entries


def set_quota(admin, entity, **limits):
    [result] = alter_quotas(admin, quota_change(entity, *limits.items()))
    assert result.error_code == Error.NONE, result.error_message


def spell_entity(entity):
    return " ".join(f"{kind}={'<default>' if name is None else name}" for kind, name in sorted(entity.items())[::-1])


def describe_quotas(admin, *components, strict=False):
    """A component is an entity type, a match type and a name."""
    parts = [{"entity_type": kind, "match_type": how, "match": name} for kind, how, name in components]
    return admin.call("DescribeClientQuotas", components=parts, strict=strict)


def listed_quotas(admin, *components, strict=False):
    """The limits of each entity, which is spelt as `user=ann client-id=<default>`."""
    answer = describe_quotas(admin, *components, strict=strict)
    assert answer.error_code == Error.NONE, answer.error_message
    return {
        spell_entity({part.entity_type: part.entity_name for part in each.entity}): {
            v.key: v.value for v in each.values
        }
        for each in answer.entries
    }

"""ACLs as tests write them, and a way to make a broker hold exactly those."""

from typing import NamedTuple

from harness import wait_until
from support.wire import Error

TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
ANY, LITERAL, PREFIXED = 1, 3, 4
DENY, ALLOW = 2, 3
NAMES = (
    *("Unknown", "Any", "All", "Read", "Write", "Create", "Delete", "Alter", "Describe", "ClusterAction"),
    *("DescribeConfigs", "AlterConfigs", "IdempotentWrite", "CreateTokens", "DescribeTokens", "TwoPhaseCommit"),
)
OPERATIONS = {name: code for code, name in enumerate(NAMES)}


class Acl(NamedTuple):
    operation: str
    resource_type: int
    resource_name: str
    permission_type: int = ALLOW
    resource_pattern_type: int = LITERAL
    principal: str = "User:ann"
    host: str = "*"

    @property
    def denied(self):
        return self._replace(permission_type=DENY)

    def creation(self):
        return self._asdict() | {"operation": OPERATIONS[self.operation]}

    def filter(self):
        return acl_filter(
            resource_type_filter=self.resource_type,
            resource_name_filter=self.resource_name,
            pattern_type_filter=self.resource_pattern_type,
            principal_filter=self.principal,
            host_filter=self.host,
            operation=OPERATIONS[self.operation],
            permission_type=self.permission_type,
        )


def acl_filter(**fields):
    """Matches everything, but for `fields`."""
    wide = dict.fromkeys(["resource_type_filter", "pattern_type_filter", "operation", "permission_type"], ANY)
    return wide | dict.fromkeys(["resource_name_filter", "principal_filter", "host_filter"]) | fields


def operations_in(bits):
    """The names in an authorized-operations field, which kafka-python reads as a number or as a set of bits."""
    codes = bits if isinstance(bits, set) else {code for code in range(32) if bits >> code & 1}
    return None if codes == {31} else [NAMES[code] for code in sorted(codes)]


def listed_acls(admin, **fields):
    answer = admin.call("DescribeAcls", **acl_filter(**fields))
    assert answer.error_code == Error.NONE, answer.error_message

    def acl(on, entry):
        resource = NAMES[entry.operation], on.resource_type, on.resource_name
        return Acl(*resource, entry.permission_type, on.pattern_type, entry.principal, entry.host)

    return {acl(resource, entry) for resource in answer.resources for entry in resource.acls}


def set_acls(admin, acls, keeping=None):
    """Returns once the broker holds these and, apart from those of the principal `keeping`, no others."""

    def held():
        return {acl for acl in listed_acls(admin) if acl.principal != keeping}

    wanted, had = set(acls), held()
    if had - wanted:
        results = admin.call("DeleteAcls", filters=[acl.filter() for acl in had - wanted]).filter_results
        assert {result.error_code for result in results} == {Error.NONE}
    if wanted - had:
        results = admin.call("CreateAcls", creations=[acl.creation() for acl in wanted - had]).results
        assert {result.error_code for result in results} == {Error.NONE}
    wait_until(lambda: held() == wanted, "the ACLs to take effect", interval=0.002)

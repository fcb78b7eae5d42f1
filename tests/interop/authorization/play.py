"""Plays one row of the table as each kind of user, at every version, and writes down the answers."""

import itertools
from collections import defaultdict

from authorization.scene import BYSTANDER, Scene
from authorization.summary import summary
from authorization.users import ANN, LISTENER, User
from harness import wait_until
from support.acls import set_acls


def _split(acls):
    return acls.split(", ") if acls else []


def _span(first, *rest):
    if not rest:
        return f"v{first}"
    return f"v{first}{'-' if rest[-1] - first == len(rest) else ','}{rest[-1]}"


def _refusals(row):
    """Who is tried before the allowed user, with their ACLs. None is for the one who does not log in."""
    needs = _split(row.needs)
    yield "anonymous", None
    for need in needs:
        yield f"without {need}", [other for other in needs if other != need]
        yield f"denied {need}", [*needs, f"deny {need}"]
    for acls in row.tries:
        yield f"with {acls}", _split(acls)


class Play:
    """A row that changes something is allowed only at its oldest and newest versions, in a scene for each."""

    def __init__(self, broker, admin, row):
        self.broker, self.admin, self.row = broker, admin, row
        self.versions = [version for version in admin.versions(row.api) if row.since <= version <= row.until]
        self.scenes = dict.fromkeys(self.versions, Scene(admin))
        if row.changes:
            self.scenes[self.versions[0]] = Scene(admin)
        self.requests = {}
        for version, scene in self.scenes.items():
            scene.version = version
            for thing in row.given.split():
                getattr(scene, thing)
            self.requests[version] = row.request(scene)

    def transcript(self):
        """Users who got the same answers share a heading."""
        users_by_answers = defaultdict(list)
        before = {scene: scene.state() for scene in set(self.scenes.values())}
        for who, acls in _refusals(self.row):
            users_by_answers[self._attempt(acls, self.versions)].append(who)
        self._grant(_split(self.row.needs))  # Whatever the controller was asked before this has now happened.
        assert {scene: scene.state() for scene in before} == before, "a refused request changed something"

        versions = sorted({self.versions[0], self.versions[-1]}) if self.row.changes else self.versions
        allowed = self._attempt(_split(self.row.needs), versions)
        users_by_answers[allowed].append("allowed")
        for scene, was in before.items():
            if self.row.changes:
                wait_until(lambda s=scene, was=was: s.state() != was, f"a change after\n{allowed}", timeout=20)
            changed = {role for role, state in scene.state().items() if state != was[role]}
            assert not {role for role in changed if role.startswith("their_") or not self.row.changes}
        return "\n".join(f"  {' | '.join(users)}\n{answers}" for answers, users in users_by_answers.items())

    def _grant(self, acls):
        everything = [*acls, *_split(self.row.also)]
        set_acls(self.admin, [scene.acl(acl) for scene in self.scenes.values() for acl in everything], BYSTANDER)

    def _attempt(self, acls, versions):
        if acls is not None:
            self._grant(acls)
        with User(self.broker, **({} if acls is None else {"listener": LISTENER, "login": ANN})) as user:
            answers = {version: self._ask(user, version) for version in versions}
        return "\n".join(f"    {_span(*run)}: {answer}" for answer, run in itertools.groupby(answers, answers.get))

    def _ask(self, user, version):
        try:
            answer = user.call(self.row.api, version, **self.requests[version])
        except ConnectionError:
            return "the connection is closed"
        return summary(answer, self.scenes[version], self.row.lists_all)

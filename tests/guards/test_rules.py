import pytest

from mcp_guard.config.policy import Policy
from mcp_guard.guards.rules import unmatched_rules
from support.guards import guards_for, refusal_of, tool


async def test_deny_wins_over_allow_and_each_refusal_names_its_rule():
    guards = guards_for(policy={"allow": ["app.*"], "deny": ["*.drop"]})

    assert await refusal_of(guards, called=tool("app.list")) is None
    assert "policy.deny" in (await refusal_of(guards, called=tool("app.drop"))).message
    assert "policy.allow" in (await refusal_of(guards, called=tool("db.list"))).message
    assert [guards.allows_ref(ref) for ref in ("app.list", "app.drop", "db.list")] == [True, False, False]


@pytest.mark.parametrize(
    "name",
    [
        *("DELETE_ROW", "Delete_row", "deIete_row", "de1ete_r0w", "delete_row ", "délete_row", "ｄｅｌｅｔｅ_row"),
        *("dеlеtе_rоw", "DЕLЕТЕ_RОW", "ᴅᴇʟᴇᴛᴇ_row", "𝐝𝐞𝐥𝐞𝐭𝐞_row", "ꓓelete_røw", "del\u200bete_row", "de\x00lete_row"),
        *("delete\u3164_row", "delete_row\U000e0041", "dele\ufe0fte_row"),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("glob", ["db.delete_row", "DB.Delete_*", "*.[a-d]e?ete*row"])
def test_a_look_alike_of_a_denied_name_is_denied(glob, name):
    assert not guards_for(policy={"deny": [glob]}).allows(tool(f"db.{name}"))


@pytest.mark.parametrize(
    "name", ["поиск", "検索", "größe", "αναζήτηση", "खोज", "info", "undelete", "\ud800"], ids=ascii
)
def test_another_name_in_any_script_is_allowed(name):
    assert guards_for(policy={"deny": ["db.delete*", "db.l*", "db.удалить"]}).allows(tool(f"db.{name}"))


def test_a_rule_in_another_script_holds_too():
    guards = guards_for(policy={"deny": ["db.удалить"]})

    assert not guards.allows_ref("db.УДАЛИТЬ")
    assert not guards.allows_ref("db.yдaлить")


def test_a_look_alike_of_an_allowed_name_is_not_allowed():
    guards = guards_for(policy={"allow": ["db.look*"]})

    assert guards.allows_ref("DB.Lookup")
    assert not any(map(guards.allows_ref, ["db.lооkup", "db.loo\u212aup", "db.1ookup"]))


@pytest.mark.parametrize(
    ("policy", "allowed"),
    [
        ({}, True),
        ({"deny": ["db.drop*"]}, True),
        ({"deny": ["db2.*"]}, True),
        ({"allow": ["*.read"]}, True),
        ({"allow": ["d?.read"]}, True),
        ({"deny": ["DB.*"]}, False),
        ({"deny": ["d*"]}, False),
        ({"allow": ["db2.*", "wiki.read"]}, False),
        ({"allow": []}, False),
    ],
)
def test_a_server_is_hidden_only_if_none_of_its_tools_could_be_allowed(policy, allowed):
    assert guards_for(policy=policy).allows_server("db") is allowed


@pytest.mark.parametrize("annotations", [None, {}, {"readOnlyHint": False}, {"readOnlyHint": "true"}])
async def test_read_only_needs_the_annotation(annotations):
    guards = guards_for(policy={"read_only": True})

    assert guards.allows(tool(annotations={"readOnlyHint": True}))
    assert not guards.allows(tool(annotations=annotations))
    assert (await refusal_of(guards, called=tool(annotations=annotations))).rule == "read_only"


def test_a_rule_that_matches_nothing_is_reported():
    policy = Policy(deny=["db.drop", "db.dorp", "wiki.edit"], confirm=["drop"])

    assert unmatched_rules(policy, ["db.*", "bd.*"], ["db.drop"], unlisted_servers=["wiki"]) == [
        "`db.dorp` under `policy.deny` matches no tool.",
        "`drop` under `policy.confirm` matches no tool. A rule is a glob of `server.tool`.",
        "`bd.*` under `tools` matches no tool.",
    ]

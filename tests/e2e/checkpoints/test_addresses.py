"""An address that a program remembers leads to the same name for good."""

from addresses import dial, named_servers, remember
from steps import Steps


def test_an_address_keeps_its_grant_through_checkpoints(cordon):
    with named_servers() as (port, grants):
        image, _ = cordon.build(cordon.shell_spec(args=["sh"], grants=grants))
        steps = Steps(cordon, "--trust", image)
        steps.value(remember("a.test", "b.test", "one.c.test"))
        assert steps.value(dial(port, "$at0", "$at1", "$at2")).split() == ["a", "b", "c"]
        steps.ok("save", path="first")
        steps.finish()

        steps = Steps(cordon, "--trust", "--from", "first", "--without", "a", image)
        answers = steps.value(dial(port, "two.c.test", "$at0", "$at1"))
        assert answers.split() == ["c", "refused", "b"]
        steps.ok("save", path="second")
        steps.finish()

        outcome = cordon.run("--trust", "--from", "second", "--log", "log", image,
                             input=dial(port, "three.c.test", "$at0", "$at1", "$at2"))
    assert outcome.expect().out.split() == ["c", "refused", "b", "c"]
    assert f"allowed: connect to one.c.test:{port}" in cordon("log", "show", "log").expect().out

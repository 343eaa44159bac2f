"""What crosses into the engine crosses by name, and a wrong name is an error."""

import pytest

import fastbp as fb
from fastbp.engine import loader

XOR = fb.problems.xor()


def rule_with(kernel, settings):
    members = {"name": "odd", "kernel": kernel, "kernel_settings": lambda *_: settings}
    return type("Odd", (fb.Rule,), members)()


@pytest.mark.parametrize(
    ("kernel", "settings", "cause"),
    [
        ("bp", {"pace": 0.1}, "'rate'"),
        ("bp", {"rate": 0.1, "pace": 1}, "reads 1 settings, not .*'pace'"),
        ("newton", {}, "no rule 'newton'"),
    ],
)
def test_a_missing_or_unknown_name_is_refused(kernel, settings, cause):
    with pytest.raises(ValueError, match=cause):
        fb.train(XOR, rule_with(kernel, settings))
    with pytest.raises(ValueError, match=cause.replace("no rule", "no online rule")):
        loader.engine().Stream(XOR.network.layers, kernel, settings, False)


def test_the_order_of_settings_does_not_matter():
    backwards = rule_with("bb", {"tolerance": 0, "first_rate": 0.01, "max_growth": 2})
    assert fb.train(XOR, backwards).error == fb.train(XOR, "bbp").error


@pytest.mark.parametrize(("level", "name"), [(0, "softmax"), (0, "gelu"), (1, "gelu")])
def test_an_unknown_activation_is_refused(level, name):
    layers = list(XOR.network.layers)
    layers[level] = layers[level]._replace(activation=name)
    with pytest.raises(ValueError, match=f"no activation '{name}'"):
        loader.engine().Stream(tuple(layers), "bp", {"rate": 1}, False)


def test_an_unknown_loss_is_refused():
    compiled = fb.problems.xor().compiled
    compiled.loss = "hinge"
    with pytest.raises(ValueError, match="no loss 'hinge'"):
        compiled.objective()

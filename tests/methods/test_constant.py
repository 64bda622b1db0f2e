import pytest

from fairhold import Settings, simulate


@pytest.mark.parametrize(
    "changes",
    [{}, {"positive": "<=50K"}, {"model": "mlp"}, {"attack": "skew-positive", "tolerate": 4}],
)
def test_it_gives_everyone_the_commoner_answer(changes):
    values = {"data": ("adult",), "method": "constant", "model": "logistic", "alpha": 5}
    result = simulate(Settings(**values | changes)).result
    assert result.accuracy == pytest.approx(result.evaluation.majority_accuracy)
    assert result.gaps == {"sex": 0}

"""Ids hash a recipe's JSON, so that text must stay as it was released."""

from hypothesis import given
from hypothesis import strategies as st

from gen_testing.sources.recipe import Mix, Recipe, Seed


def test_a_stylegan_recipe_has_the_released_text():
    recipe = Recipe(Seed(3, 7), 0.85, "class", None, Mix(Seed(8, 1), (5, 6), 0.25))
    assert recipe.to_json() == (
        '{"class":3,"seed":7,"psi":0.85,"centre":"class","cutoff":null,'
        '"mix":{"class":8,"seed":1,"layers":[5,6],"lambda":0.25}}'
    )


@given(st.dictionaries(st.text(max_size=5), st.floats(0, 1), max_size=3), st.none() | st.just("i0"))
def test_a_recipe_with_conditions_survives_its_json(conditions, photo):
    recipe = Recipe(Seed(0, 1), family="photo", photo=photo).replace(conditions=conditions)
    assert Recipe.from_json(recipe.to_json()) == recipe

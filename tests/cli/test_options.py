import click
import pytest

from fairhold import InputError, Settings
from fairhold.cli.options import settings_options


@click.command()
@settings_options
def echo(settings):
    return settings


def parse(*arguments):
    return echo.main(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "run.toml").write_text(text, encoding="utf-8")
        return tmp_path / "run.toml"

    return write


def test_every_setting_has_a_flag_and_keeps_its_default():
    assert {each.name for each in echo.params} == {"config", *Settings.__struct_fields__}
    assert parse() == Settings()


def test_flags_win_over_the_file_even_with_their_default_values(config):
    file = config(
        'max-gap = 0.1\nseed = 3\ncertify = true\nsensitive = "sex"\npositive = 1\nattackers = 1\n'
        "[options]\nndc.threshold = 2\nipm.epsilon = 4\n"
    )
    flags = ["--seed", 0, "--no-certify", "--attack", "ipm", "--option", "ipm.epsilon=5"]
    assert parse("--config", file, *flags, "--sensitive", "a", "--sensitive", "b") == Settings(
        max_gap=0.1,
        certify=False,
        sensitive=("a", "b"),
        positive="1",
        attack="ipm",
        attackers=1,
        options={"ndc.threshold": 2, "ipm.epsilon": 5},
    )


def test_numbers_may_be_written_as_people_type_them():
    settings = parse("--alpha", ".5", "--option", "a.b=.5", "--option", "a.c=word")
    assert (settings.alpha, settings.options) == (0.5, {"a.b": 0.5, "a.c": "word"})


def test_a_files_paths_start_from_its_folder(config, tmp_path):
    settings = parse("--config", config('data = ["a.csv"]\npopulation = "shares.csv"'))
    assert settings.data == (str(tmp_path / "a.csv"),)
    assert settings.population == str(tmp_path / "shares.csv")
    assert parse("--config", config('data = "adult"')).data == ("adult",)


def test_asking_for_a_dirichlet_split_sets_a_data_sets_own_clients_aside():
    assert parse("meps").client_column is None
    assert parse("meps", "--clients", 10).client_column == ""


@pytest.mark.parametrize(
    ("text", "cause"),
    [("max_gaps = 1", "Did you mean"), ("seed = ", "not valid TOML"), ("options = 3", "options")],
)
def test_a_bad_file_is_explained(config, text, cause):
    with pytest.raises(InputError, match=cause):
        parse("--config", config(text))

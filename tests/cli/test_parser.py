import pytest

from fastbp.cli import build_parser, main


def test_a_named_command_is_set_up_alone():
    assert "trials" not in build_parser("predict").format_help()
    assert "trials" in build_parser().format_help()


@pytest.mark.parametrize("arguments", [["--help"], ["-h", "predict"], ["predic"], ["_labels"]])
def test_help_and_a_wrong_name_list_every_command(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    printed = "".join(capsys.readouterr())
    assert all(name in printed for name in ("fit", "predict", "trials"))

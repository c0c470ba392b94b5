import pytest


@pytest.mark.parametrize("group", [(), ("sources",), ("versions",), ("golden",)], ids=str)
def test_the_list_of_commands_cuts_no_summary_off(cli, group):
    result = cli(*group, "--help")
    _, commands = result.out.split("Commands:")
    assert "list" in commands and "..." not in commands

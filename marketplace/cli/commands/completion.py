import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Generate a shell completion script.

    Add one of these lines to your shell's startup file. In zsh, compinit must run first.

    \b
    Examples:
      eval "$(plaza completion bash)"
      autoload -Uz compinit && compinit && eval "$(plaza completion zsh)"
      plaza completion fish > ~/.config/fish/completions/plaza.fish
    """
    completion_class = get_completion_class(shell)
    assert completion_class
    click.echo(completion_class(context.find_root().command, {}, "plaza", "_PLAZA_COMPLETE").source())

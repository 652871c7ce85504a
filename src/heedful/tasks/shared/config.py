"""How the stored configuration of a resumed or fine-tuned model meets the user's options."""

from heedful.errors import UsageError
from heedful.tasks.options import Options
lazy from heedful.training.context import TrainingContext


def read_previous_config[ConfigT](
    context: TrainingContext, config_type: type[ConfigT], options: Options
) -> ConfigT | None:
    """Return the "config" of `context.previous_model`, or None if training starts afresh.

    An explicit option must equal the configuration's field of the same name. The exception is
    `dropout` when fine-tuning, which the caller chooses anew.
    """
    if (directory := context.previous_model) is None:
        return None
    config = directory.read_config(config_type, "config")
    for name in options.get_specs():
        may_change = name == "dropout" and not context.resume_checkpoint
        if may_change or not (hasattr(config, name) and options.is_explicit(name)):
            continue
        if (stored_value := getattr(config, name)) != getattr(options, name):
            stored_option = options.format_name(name, stored_value)
            raise UsageError(
                f"{directory.path} has {'no ' * (stored_value is None)}{stored_option}, which"
                f" cannot change to {options.format_value(name)}"
            )
    return config

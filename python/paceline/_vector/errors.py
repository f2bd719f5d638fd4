"""Exceptions that every backend raises, and naming the env that an exception is about."""

import contextlib
import multiprocessing


class ActionShapeError(ValueError, TypeError):
    """The batch of actions has the wrong shape. Gymnasium raises either type, by the case."""


class Timeout(multiprocessing.TimeoutError, TimeoutError):
    """Gymnasium raises the first of these, and most code catches the second."""


def timed_out(method: str, seconds: float | None) -> Timeout:
    return Timeout(f"The call to `{method}` has timed out after {seconds} second(s).")


def wrong_actions(expectation: str) -> ActionShapeError:
    return ActionShapeError(f"expected {expectation}. No env was stepped.")


def about_env(kind: type[Exception], env: int, message: str) -> Exception:
    """An exception whose text is `env 3` and then `message`, as the Rust side makes them."""
    error = kind(f"env {env}{message}")
    vars(error).update(env_index=int(env), env_message=message)
    return error


def action_outside(env: int, action: object, space: object) -> Exception:
    return about_env(ValueError, env, f": action {action} is outside {space}. No env was stepped.")


def add_env_index(error: BaseException, env: int) -> None:
    """Name the env in `error`, or change the env that it names.

    The name goes into the message if that is the first argument, and otherwise into a note.
    """
    if not isinstance(error, Exception):
        return
    # An exception of the user's may refuse any of this, and must still be raised.
    with contextlib.suppress(Exception):
        fields = vars(error)
        if fields.get("env_message") is not None:
            error.args = (f"env {env}{fields['env_message']}", *error.args[1:])
        elif "env_index" in fields or not _add_to_message(error, env):
            old = f"Raised by env {fields.get('env_index')}."
            notes = [note for note in fields.get("__notes__", []) if note != old]
            fields["__notes__"] = [*notes, f"Raised by env {env}."]
        fields["env_index"] = env


def _add_to_message(error: Exception, env: int) -> bool:
    arguments = error.args
    try:
        text = str(error)
    except Exception:
        return False
    if arguments not in ((), (text,)):
        return False
    message = f": {text}" if text else ""
    error.args = (f"env {env}{message}",)
    if str(error) == text:  # The class makes its text in another way.
        error.args = arguments
        return False
    vars(error)["env_message"] = message
    return True

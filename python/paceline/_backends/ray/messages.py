"""What travels between the driver and an actor.

We pickle it ourselves, so that a value which cannot be unpickled is an error of the call and not
the end of the actor. Ray's own references go beside the bytes, because Ray has to see them to know
who holds them.
"""

import io
import pickle
import sys
from typing import Any

from paceline._stored import pickling

#: The pickle, and the references that it numbers.
Message = tuple[bytes, list[Any]]


def _reference(index: int) -> Any:
    """Stands, in a pickle, for one of the message's references."""
    raise pickle.UnpicklingError("this pickle is part of a message")


class _Packer(pickling.Pickler):
    references: list[Any]

    def reducer_override(self, value: Any) -> Any:
        ray = sys.modules["ray"]
        if isinstance(value, (ray.ObjectRef, ray.actor.ActorHandle)):
            self.references.append(value)
            return _reference, (len(self.references) - 1,)
        return super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    references: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.references.__getitem__ if found is _reference else found


def pack(value: Any) -> Message:
    file = io.BytesIO()
    packer = _Packer(file)
    packer.references = []
    packer.dump(value)
    return file.getvalue(), packer.references


def unpack(message: Message) -> Any:
    if not message[1]:
        return pickle.loads(message[0])
    unpacker = _Unpacker(io.BytesIO(message[0]))
    unpacker.references = message[1]
    return unpacker.load()

from typing import Any, TypeAlias

from ._arrays import Floats
from ._forward import FunctionModel

__version__: str

# threads.rs
def set_serial(serial: bool) -> bool: ...
def set_threads(count: int) -> None: ...
def get_threads() -> int: ...

# forward.rs
class BuiltInModel:
    @staticmethod
    def test() -> BuiltInModel: ...
    @staticmethod
    def hapke(
        geometries: list[Any],
        parameters: int,
        h_function: str,
        max_roughness: float,
        b0: float,
        h: float,
    ) -> BuiltInModel: ...
    @staticmethod
    def shkuratov(
        geometries: list[Any], scale: list[float] | None, offset: list[float] | None, exponent: str
    ) -> BuiltInModel: ...
    @property
    def name(self) -> str: ...
    def settings(self) -> dict[str, Any]: ...

Forward: TypeAlias = BuiltInModel | FunctionModel

def describe(model: Forward) -> tuple[list[str], int]: ...
def evaluate(model: Forward, x: Floats) -> Floats: ...
def convert(model: Forward, x: Floats, to_physical: bool) -> Floats: ...
def simulate(
    model: Forward, count: int, noise: float | list[float], relative: bool, design: str, seed: int
) -> tuple[Floats, Floats]: ...

"""Lets a class stand for the classes that are nested in it, as an enum does for its variants in Rust."""


class Variants(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, tuple(variant for variant in vars(cls).values() if isinstance(variant, type)))

def lint() -> None:
    raise NotImplementedError

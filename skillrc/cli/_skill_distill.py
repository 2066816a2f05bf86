def distill() -> None:
    raise NotImplementedError

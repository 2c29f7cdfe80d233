"""The root of Ottla's exception tree."""


class OttlaError(Exception):
    """A failure whose message names the thing, the cause and the next step. Users see it without a traceback."""

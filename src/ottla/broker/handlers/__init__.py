"""One module per API. A handler translates a request, delegates, and translates the answer.

It returns the response, if it can at once, or something to await. It never raises a Refusal: each goes into the
part of the response that it concerns.
"""

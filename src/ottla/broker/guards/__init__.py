"""What each API needs of the ACLs. A guard stands between dispatch and a handler, which knows nothing of either.

A guard is given the request first, and takes out of it whatever it refuses. It returns one of three things:
the whole response, if nothing is left to do; a function that amends the handler's response; or None.
Connections that no ACLs restrict skip the guards. The codes, and the order of the checks, are Kafka's.
"""

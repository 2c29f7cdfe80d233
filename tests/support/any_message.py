"""Random messages, made from Ottla's own declarations."""

from ottla.protocol.schema import Kind, fields_of

BITS = {Kind.INT8: 7, Kind.INT16: 15, Kind.INT32: 31, Kind.INT64: 63}


def any_message(message, version, random):
    fields = (field for field in fields_of(message, version) if field.present)
    return message(**{field.name: any_value(field.shape, version, random) for field in fields})


def any_value(shape, version, random):
    if shape.nullable and random.random() < 0.25:
        return None
    size = random.choice([0, 1, 5, 126, 127, 128])  # A compact length takes a second byte from 127 on.
    match shape.kind:
        case Kind.STRUCT:
            return any_message(shape.struct, version, random)
        case Kind.ARRAY:
            return [any_value(shape.element, version, random) for _ in range(random.randrange(3))]
        case Kind.STRING:
            return random.choice("aé語") * size
        case Kind.BYTES | Kind.RECORDS:
            return random.randbytes(size)
        case Kind.FLOAT64:
            return random.uniform(-1e18, 1e18)
        case Kind.UUID:
            return random.randbytes(16)
        case Kind.BOOL:
            return random.random() < 0.5
    bound = 1 << BITS[shape.kind]
    return random.choice([-bound, bound - 1, random.randrange(-bound, bound)])

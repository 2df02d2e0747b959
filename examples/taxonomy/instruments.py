"""The hierarchy that is embedded if no file is given."""

from ..common.graph import Graph

# Each group, and its members.
_INSTRUMENTS = {
    "instrument": "strings,winds,percussion,keyboards",
    "strings": "bowed,plucked",
    "bowed": "violin,viola,cello,double bass",
    "plucked": "guitar,harp,banjo,lute,sitar",
    "winds": "woodwind,brass",
    "woodwind": "flutes,single reed,double reed",
    "flutes": "flute,piccolo,recorder",
    "single reed": "clarinet,saxophone",
    "double reed": "oboe,bassoon",
    "brass": "trumpet,horn,trombone,tuba",
    "percussion": "drums,mallets,metal",
    "drums": "snare,timpani,bongo",
    "mallets": "marimba,xylophone,vibraphone",
    "metal": "cymbal,gong,triangle",
    "keyboards": "piano,organ,harpsichord",
}


def builtin_graph() -> Graph:
    pairs = [
        (child, group) for group, members in _INSTRUMENTS.items() for child in members.split(",")
    ]
    return Graph.of(pairs)

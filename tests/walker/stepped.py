"""Calls of every kind, run one CPU instruction at a time. Prints the stacks seen, as the stepper logs them.

A comment "-> a b" lists the functions that its line calls. Those that C code calls are marked "*".
"""

import ctypes
import gc
import sys

import cprof

FREE_THREADED = "t" in sys.abiflags


def leaf(x=1):
    return x


def other_leaf(*arguments, **keywords):
    return arguments


def left():
    return leaf()  # -> leaf


def right():
    return other_leaf(1, key=2)  # -> other_leaf


def calls():
    left()  # -> left
    right()  # -> right
    left(*())  # -> left


def inner_generator():
    try:
        yield leaf()  # -> leaf
        yield 2
    except KeyError:
        yield other_leaf()  # -> other_leaf


def outer_generator():
    yield from inner_generator()  # -> inner_generator


def generators():
    for _ in outer_generator():  # -> outer_generator
        right()  # -> right
    thrown = outer_generator()  # -> outer_generator
    next(thrown)  # -> outer_generator
    thrown.throw(KeyError())  # -> outer_generator inner_generator
    thrown.close()  # -> outer_generator inner_generator


class Pause:
    def __await__(self):
        yield


async def inner_coroutine():
    await Pause()  # -> Pause.__await__
    return leaf()  # -> leaf


async def outer_coroutine():
    return await inner_coroutine()  # -> inner_coroutine


def coroutines():
    coroutine = outer_coroutine()  # -> outer_coroutine
    coroutine.send(None)  # -> outer_coroutine
    try:
        coroutine.send(None)  # -> outer_coroutine
    except StopIteration:
        pass


def raiser():
    raise ValueError


def passer():
    raiser()  # -> raiser


def exceptions():
    try:
        passer()  # -> passer
    except ValueError:
        leaf()  # -> leaf


def key(x):
    return leaf(x)  # -> leaf


def other_key(x):
    return other_leaf(x)  # -> other_leaf


def callbacks():
    sorted((2, 1), key=key)  # -> *key
    max((2, 1), key=other_key)  # -> *other_key


class Thing:
    def __init__(self):
        self.value = leaf()  # -> leaf

    @property
    def doubled(self):
        return self.value * 2

    def __getitem__(self, index):
        return index


def classes():
    thing = Thing()  # -> Thing.__init__
    value = thing.doubled  # -> Thing.doubled
    return thing[value]  # -> Thing.__getitem__


def closures():
    value = 1

    def nested():
        return value

    return nested()  # -> closures.<locals>.nested


def wide(depth):
    if depth:
        wide(depth - 1)  # -> wide


wide.__code__ = wide.__code__.replace(co_stacksize=1100)  # so that each needs a new chunk of the data stack


def chunks():
    wide(4)  # -> wide


class Mortal:
    def __del__(self):
        leaf()  # -> leaf


def holder():
    big = [[] for _ in range(20)]  # -> holder.<locals>.<listcomp>
    mortal = Mortal()
    return len(big), mortal is None  # -> *Mortal.__del__


def frees():
    holder()  # -> holder *Mortal.__del__


def collects():
    cycle = Mortal()
    cycle.self = cycle
    del cycle
    gc.collect(0)  # -> [gc]


def everything():
    calls()  # -> calls
    generators()  # -> generators
    coroutines()  # -> coroutines
    exceptions()  # -> exceptions
    callbacks()  # -> callbacks
    classes()  # -> classes
    closures()  # -> closures
    chunks()  # -> chunks
    frees()  # -> frees
    if not FREE_THREADED:  # where every collection visits the whole heap
        collects()  # -> collects


def stepped(stepper):
    stepper.start_stepping()
    everything()  # -> everything
    return stepper.stop_stepping()


def main():
    stepper = ctypes.PyDLL(sys.argv[1])
    stepper.start_stepping.restype = None
    stepper.stop_stepping.restype = ctypes.c_char_p
    session = cprof.Session(rate=0).start()  # for its gc callback
    if len(sys.argv) > 2:
        ctypes.PyDLL(sys.argv[2]).install(ctypes.py_object(calls.__code__))
    gc.collect()
    gc.disable()
    session.flush()
    # Cold, while the interpreter specializes the code, and once it has.
    for rounds in (0, 0, 5, 3000):
        for _ in range(rounds):
            everything()
        print(stepped(stepper).decode())  # -> stepped


main()  # -> main

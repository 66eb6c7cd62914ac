"""libtenon inside a Python program that exits early, or forks."""

import subprocess
import sys

import pytest
from support.tiny_model_folder import write_tiny_model

pytestmark = pytest.mark.unsanitized

HOST = """
import ctypes as c, os, sys, threading, time

lib = c.CDLL(sys.argv[1])
lib.tenon_error_get_message.restype = c.c_char_p
OnToken = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_int32, c.c_void_p, c.c_size_t)

class Callbacks(c.Structure):
    _fields_ = [("size", c.c_size_t), ("before", c.c_void_p * 4), ("on_token", OnToken),
                ("after", c.c_void_p * 4)]

def call(name, *arguments):
    function = getattr(lib, name)
    function.restype = c.c_void_p
    if error := function(*arguments):
        raise RuntimeError(lib.tenon_error_get_message(c.c_void_p(error)).decode())

def make(name, *arguments):
    handle = c.c_void_p()
    call(name, *arguments, c.byref(handle))
    return handle

def load():
    runtime = make("tenon_runtime_create", None)
    return runtime, make("tenon_model_load", runtime, sys.argv[2].encode(), None)

def generate(model, callbacks=None):
    return make("tenon_generate", model, (c.c_int32 * 2)(1, 2), c.c_size_t(2), None, callbacks)

runtime, model = load()
"""

# Python ends a thread that asks for its lock during shutdown with pthread_exit.
ENDS_THREAD = """
callbacks = Callbacks(c.sizeof(Callbacks))
callbacks.on_token = c.cast(c.CDLL(None).pthread_exit, OnToken)
request = generate(model, c.byref(callbacks))
call("tenon_request_wait", request, -1, None)
for name, handle in [("request", request), ("model", model), ("runtime", runtime)]:
    getattr(lib, f"tenon_{name}_release")(handle)
print("alive")
"""

EXITS = """
started = threading.Event()

def on_token(*_):
    started.set()
    time.sleep(0.001)

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

callbacks = Callbacks(c.sizeof(Callbacks), on_token=OnToken(on_token))
c.pythonapi.Py_IncRef(c.py_object(callbacks))
request, slow = generate(model, c.byref(callbacks)), Slow()
started.wait()
print("alive")
"""

FORKS = """
request = generate(model)
if os.fork() == 0:
    for use in (lambda: generate(model), lambda: call("tenon_request_wait", request, -1, None),
                lambda: make("tenon_model_load", runtime, sys.argv[2].encode(), None)):
        try:
            use()
        except RuntimeError as error:
            print("fork()" in str(error))
    lib.tenon_request_cancel(request)
    for name, handle in [("request", request), ("model", model), ("runtime", runtime)]:
        getattr(lib, f"tenon_{name}_release")(handle)
    call("tenon_request_wait", generate(load()[1]), -1, None)
    sys.exit(0)
print(os.wait()[1])
call("tenon_request_wait", generate(model), -1, None)
"""


@pytest.mark.parametrize(
    ("script", "printed"),
    [(ENDS_THREAD, "alive"), (EXITS, "alive"), (FORKS, "True True True 0")],
    ids=["ends_thread", "exits", "forks"],
)
def test_the_host_neither_aborts_nor_hangs(build_dir, tmp_path, script, printed):
    model = write_tiny_model(build_dir, tmp_path / "model", 1, "abc", repeats=script is EXITS)
    command = [sys.executable, "-c", HOST + script, build_dir / "lib/libtenon.so", model]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout.split()) == (0, printed.split()), result.stderr

"""libtrace.so, in this process."""

import ctypes
import os

from launchtrace import library_path

INJECTION = "CUDA_INJECTION64_PATH"
TRACER = "/liblaunchtrace.so"


class Shim:
    """Loading it names the tracer to the driver, so it must come before CUDA starts."""

    def __init__(self) -> None:
        self._process = ctypes.CDLL(None)
        self.was_preloaded = hasattr(self._process, "launchtrace_label_v1")
        if not self.was_preloaded:
            ctypes.CDLL(str(library_path()), mode=ctypes.RTLD_GLOBAL)
        self._process.launchtrace_findings_v1.restype = ctypes.c_long
        self._process.launchtrace_describe_v1.restype = ctypes.c_void_p

    def label(self, text: str | None) -> None:
        encoded = None if text is None else text.encode(errors="backslashreplace")
        self._process.launchtrace_label_v1(encoded)

    def wait(self) -> None:
        self._process.launchtrace_wait_v1()

    def finding_count(self) -> int:
        return int(self._process.launchtrace_findings_v1())

    def describe_findings(self, first: int) -> str:
        address = self._process.launchtrace_describe_v1(ctypes.c_long(first))
        if not address:
            return "launchtrace: error[not-traced]: the tracer gave up, and its log says why\n"
        text = ctypes.string_at(address).decode(errors="replace")
        self._process.free(ctypes.c_void_p(address))
        return text

    def injected_tool(self) -> str:
        """The library sets the variable behind os.environ's back."""
        self._process.getenv.restype = ctypes.c_char_p
        return os.fsdecode(self._process.getenv(INJECTION.encode()) or b"")

    def cuda_started_untraced(self) -> bool:
        """Meant for straight after loading. It does not start CUDA."""
        if self.was_preloaded:
            return False
        try:
            driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
        except OSError:
            return False
        return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)

"""Prints what decides which variant the kernels client would load in this interpreter."""

import importlib
import json
import sysconfig

torch = importlib.import_module("torch")
backend, sdk = "cpu", ""
if torch.version.cuda:
    backend, sdk = "cuda", torch.version.cuda
elif torch.version.hip:
    backend, sdk = "rocm", getattr(torch.version, "rocm", None) or torch.version.hip
facts = {"torch": torch.__version__, "backend": backend, "sdk": sdk}
facts["free_threaded"] = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
facts["python"] = sysconfig.get_python_version()
print(json.dumps({**facts, "has_gpu": torch.cuda.is_available()}))

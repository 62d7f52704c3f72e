import importlib
import json
import sys

from benchmarks.peers.job import Job

driver, job = sys.argv[1], Job(**json.loads(sys.argv[2]))
getattr(importlib.import_module(f"{__package__}.{driver}"), job.task)(job)

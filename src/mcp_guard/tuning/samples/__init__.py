"""Generated results of many shapes, from the servers of an imaginary shop. `demo` serves them, `bench` replays them."""

from mcp_guard.tuning.samples.records import RECORDS
from mcp_guard.tuning.samples.texts import TEXTS

SAMPLES = (*RECORDS, *TEXTS)

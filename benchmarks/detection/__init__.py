"""The detection study: record real weights once, then replay many audits of each fault."""

from pathlib import Path

RECORDING = Path(__file__).with_name("smollm2-360m.json.gz")
# What the two-sample test asks for in the study. AFL and EFL ask for temperature 1.
TEMPERATURE, TOP_P = 0.6, 0.95
